// Programs include this by name. All of it is in the main header.
#pragma once
#include "hip_runtime.h"

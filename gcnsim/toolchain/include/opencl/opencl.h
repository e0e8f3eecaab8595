// OpenCL C's built-in functions, for compilers that come without them.
#pragma once
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

#include "types.h"

#include "atomics.h"
#include "conversions.h"
#include "floats.h"
#include "integers.h"
#include "relational.h"
#include "transfers.h"
#include "workitems.h"

#include "printf.h"

#pragma OPENCL EXTENSION cl_khr_fp16 : disable

import subprocess

import pytest

from tests.support import oracles

# Needs no headers, so that every clang compiles it. It has each kind of argument and of data.
SAMPLE = """
typedef float float4 __attribute__((ext_vector_type(4)));

global int counter = 3;
global int zeros[1000];
global int *global pointer = &counter;

__attribute__((noinline)) int helper(int x) {
    return x * counter + zeros[x];
}

__attribute__((reqd_work_group_size(64, 2, 1)))
kernel void first(global float *out, char no, local int *tile, float4 vector, constant int *table) {
    int lane = __builtin_amdgcn_workitem_id_x();
    out[lane] = no + tile[lane] + vector.x + helper(table[lane]);
}

kernel void second(global int *out) {
    local int shared[100];
    int lane = __builtin_amdgcn_workitem_id_y();
    shared[lane] = *pointer;
    __builtin_amdgcn_s_barrier();
    out[__builtin_amdgcn_workgroup_id_z()] = shared[99 - lane];
}
"""


class Llvm:
    """Runs LLVM's programs in a folder of their own."""

    def __init__(self, folder):
        self.folder = folder
        self._count = 0

    def run(self, program, *arguments):
        command = [oracles.program(program), *map(str, arguments)]
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def file(self, suffix, text=""):
        self._count += 1
        path = self.folder / f"file{self._count}{suffix}"
        path.write_text(text)
        return path

    def compile(self, *flags, source=SAMPLE, suffix=".cl", version=5, target="gfx908"):
        output = self.file(".o")
        self.run(
            "clang-14" if version < 4 else "clang-19",
            *("--target=amdgcn-amd-amdhsa", f"-mcpu={target}", f"-mcode-object-version={version}"),
            *("-nogpulib", "-cl-no-stdinc", "-cl-std=CL2.0", "-cl-kernel-arg-info", "-O2", "-c"),
            *(*flags, self.file(suffix, source), "-o", output),
        )
        return output

    def assemble(self, source, *flags, **settings):
        return self.compile(*flags, source=source, suffix=".s", **settings)

    def link(self, *arguments):
        output = self.file(".hsaco")
        self.run("ld.lld-19", "-shared", *arguments, "-o", output)
        return output

    def sample(self, version, linked, *flags):
        path = self.compile(*flags, version=version, target="gfx906")
        return self.link(path) if linked else path

    def bundle(self, entries, *flags, kind="bc"):
        """`entries` maps each bundle entry id to a file."""
        output = self.file(".bundle")
        inputs = [f"--input={path}" for path in entries.values()]
        targets = f"--targets={','.join(entries)}"
        self.run(
            "clang-offload-bundler-19",
            f"--type={kind}",
            targets,
            *inputs,
            *flags,
            "--output",
            output,
        )
        return output


@pytest.fixture(scope="session")
def llvm(tmp_path_factory):
    return Llvm(tmp_path_factory.mktemp("llvm"))


@pytest.fixture(
    scope="session",
    params=[(version, linked) for version in range(2, 7) for linked in (True, False)],
    ids=lambda param: f"v{param[0]}-{'linked' if param[1] else 'unlinked'}",
)
def sample(request, llvm):
    """The sample's path, its code object version, and whether it is linked."""
    return llvm.sample(*request.param, "-g"), *request.param

"""Optimise LLVM IR, and compile it to an object file for the host's CPU."""

import llvmlite
import llvmlite.binding as llvm
import numba

from gcnsim.semantics import host_cpu

_RUNTIME = ("numba_", "NRT_", "Py")


def symbol_of(name: str) -> str:
    """Return a handler's symbol, whose prefix keeps it apart from the C library's names."""
    return f"gcnsim.{name}"


class Compiler:
    """LLVM, set up for the host. `identity` names the CPU and versions that its code depends on."""

    def __init__(self) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        target, cpu, features = llvm.Target.from_default_triple(), host_cpu.NAME, host_cpu.FEATURES
        if host_cpu.HAS_AVX512:  # of which LLVM would use half on Intel's CPUs
            features += ",-prefer-256-bit"
        self.machine = target.create_target_machine(cpu, features, opt=2, jit=True)
        versions = numba.__version__, llvmlite.__version__
        self.identity = " ".join([target.triple, cpu, features, *versions])

    def optimise(self, module: llvm.ModuleRef, name: str) -> llvm.ModuleRef:
        """Optimise what numba has made, and keep only the function `name` and what it calls."""
        _export_only(module, name)
        tuning = llvm.create_pipeline_tuning_options(speed_level=3)
        tuning.loop_vectorization = tuning.slp_vectorization = True
        passes = llvm.create_pass_builder(self.machine, tuning)
        passes.getModulePassManager().run(module, passes)
        # Code that can raise needs numba's runtime, which a warm start never sets up.
        assert not any(
            f.is_declaration and f.name.startswith(_RUNTIME) for f in module.functions
        ), name
        return module

    def tidy(self, module: llvm.ModuleRef, name: str) -> llvm.ModuleRef:
        """Inline bodies, which are optimised already. This takes a fraction of the time."""
        _export_only(module, name)
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_global_dead_code_eliminate_pass()
        passes.add_sroa_pass()
        passes.add_loop_unroll_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        tuning = llvm.create_pipeline_tuning_options(speed_level=1)
        passes.run(module, llvm.create_pass_builder(self.machine, tuning))
        return module

    def object_file(self, module: llvm.ModuleRef, name: str) -> bytes:
        """Return an object file that exports `name` as `symbol_of(name)`."""
        module.get_function(name).name = symbol_of(name)
        return bytes(self.machine.emit_object(module))


def _export_only(module: llvm.ModuleRef, name: str) -> None:
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != name:
            value.linkage = "internal"

"""Optimise LLVM IR, and compile it to an object file for the host's CPU."""

import llvmlite
import llvmlite.binding as llvm
import numba

# This loop hint unrolls after vectorising. LLVM's own unrolls first, and vectorises each copy.
UNROLL_LAST = "gcnsim.unroll.last"
_RUNTIME = ("numba_", "NRT_", "Py")


def symbol_of(name: str) -> str:
    """Return a handler's symbol, whose prefix keeps it apart from the C library's names."""
    return f"gcnsim.{name}"


class Compiler:
    """LLVM, set up for the host. `identity` names the CPU and versions that its code depends on."""

    def __init__(self) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
        target = llvm.Target.from_default_triple()
        self.machine = target.create_target_machine(cpu, features, opt=2, jit=True)
        versions = numba.__version__, llvmlite.__version__
        self.identity = " ".join([target.triple, cpu, features, *versions])

    def compile(self, module: llvm.ModuleRef, name: str) -> bytes:
        """Return an object file that exports only `symbol_of(name)`."""
        module.get_function(name).name = symbol = symbol_of(name)
        for value in (*module.functions, *module.global_variables):
            if not value.is_declaration and value.name != symbol:
                value.linkage = "internal"
        tuning = llvm.create_pipeline_tuning_options(speed_level=3)
        tuning.loop_vectorization = tuning.slp_vectorization = True
        passes = llvm.create_pass_builder(self.machine, tuning)
        passes.getModulePassManager().run(module, passes)
        if UNROLL_LAST in (text := str(module)):
            module = llvm.parse_assembly(text.replace(UNROLL_LAST, "llvm.loop.unroll.full"))
            last = llvm.create_new_module_pass_manager()
            last.add_loop_unroll_pass()
            last.add_instruction_combine_pass()
            last.run(module, passes)
        # Code that can raise needs numba's runtime, which a warm start never sets up.
        assert not any(
            f.is_declaration and f.name.startswith(_RUNTIME) for f in module.functions
        ), name
        return bytes(self.machine.emit_object(module))

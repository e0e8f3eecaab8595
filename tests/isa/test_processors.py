"""The descriptions of the processors are complete, and do not contradict each other."""

from dataclasses import MISSING, fields

import pytest

from gcnsim.isa.processors import KNOWN_PROCESSORS, PROCESSORS, Processor, shared_by_all
from gcnsim.isa.processors.description import Agprs


def test_no_fact_has_a_default():
    assert all(each.default is each.default_factory is MISSING for each in fields(Processor))


def test_no_two_processors_share_an_elf_number():
    assert len({each.elf_machine for each in KNOWN_PROCESSORS.values()}) == len(KNOWN_PROCESSORS)


@pytest.mark.parametrize("name", PROCESSORS)
def test_a_processor_has_agprs_if_its_opcodes_name_them(name):
    processor = PROCESSORS[name]
    mnemonics = {form.mnemonic for form in processor.forms.values()}
    assert (processor.registers.agprs is not Agprs.NONE) == ("v_accvgpr_read_b32" in mnemonics)


def test_a_fact_in_which_processors_differ_is_no_constant():
    with pytest.raises(AssertionError, match="gfx803 differs"):
        shared_by_all(lambda each: each.features)

"""Traced branches, loops and arrays do what Python's and numpy's do, and programs jump where they should."""

from typing import Annotated

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drapelab.solver.simd.algebra import Vec, maximum, select, vec
from drapelab.solver.simd.arrays import differs, gather, lanes, largest, local
from drapelab.solver.simd.control import Variable, bits_of, block, count_bits, forever, set_bits, span, when
from drapelab.solver.simd.kernel import procedural
from drapelab.solver.simd.program import Program
from drapelab.solver.simd.records import Bits, Float32, Int32, Record, Triple
from drapelab.solver.simd.team import ThreadTeam
from support import quick


def run(kernel, *arguments):
    program = Program(4)
    program.add(kernel, *arguments)
    program.run()


@procedural
def collatz(start, out):
    number, steps, peak = Variable(start), Variable(0), Variable(0)
    for stop_if in forever():
        peak.value = maximum(peak.value, number.value)
        stop_if(number.value == 1)
        number.value = select(number.value & 1 == 0, number.value >> 1, 3 * number.value + 1)
        steps.value += 1
    out[:] = steps.value, peak.value


def test_variables_outlive_a_loop():
    run(collatz, 27, out := np.zeros(2, np.int32))
    assert out.tolist() == [111, 9232]


@procedural
def sum_odd_until_negative(numbers, out):
    with block() as stop_if:
        for index in span(0, numbers.shape[0]):
            stop_if(numbers[index] < 0)
            with block() as skip_if:
                skip_if(numbers[index] & 1 == 0)
                out[0] += numbers[index]


@quick
@given(st.lists(st.integers(-2, 100)))
def test_a_block_breaks_and_continues(numbers):
    run(sum_odd_until_negative, np.array(numbers, np.int8), out := np.zeros(1, int))
    until = next((index for index, number in enumerate(numbers) if number < 0), None)
    assert out[0] == sum(number for number in numbers[:until] if number % 2)


@procedural
def list_bits(descending, bits, out):
    count = Variable(0)
    for place in set_bits(bits, descending):
        out[count.value] = place
        count.value += 1
    out[64] = count_bits(bits)


@quick
@given(st.booleans(), st.integers(0, 2**63 - 1))
def test_the_set_bits_come_in_order(descending, bits):
    run(list_bits, descending, bits, out := np.zeros(65, np.uint8))
    assert out[: out[64]].tolist() == sorted((at for at in range(64) if bits >> at & 1), reverse=descending)


class Sample(Record):
    is_chosen: bool
    signed: Int32
    unsigned: Bits
    single: Float32
    point: Triple
    grid: Annotated[np.ndarray, "(2,3)u2"]


@procedural
def change_chosen(samples, scale):
    for index in span(1, samples.shape[0]):
        with when(samples[index].is_chosen):
            samples[0] = sample = samples[index]
            sample.single, sample.is_chosen = sample.single * scale + sample.signed + sample.unsigned, False
            sample.point[:] = vec(sample.point).cross(Vec(0.0, 0.0, 1.0))
            sample.grid[1] = sample.grid[0]


def test_records_of_every_type_are_read_written_and_copied():
    samples = Sample.zeros(3)
    samples[2] = chosen = True, -(2**31), 2**31 + 1, 1.5, (1, 2, 3), ((1, 2, 65535), (0, 0, 0))
    changed = False, *chosen[1:3], 4.0, (2, -1, 0), [chosen[5][0]] * 2
    expected = np.array([chosen, samples[1].item(), changed], Sample.dtype)
    run(change_chosen, samples, 2.0)
    assert (samples == expected).all()


@procedural
def in_lanes_of_both_precisions(singles, integers, rows, out):
    scratch = local(np.float32, 16)
    scratch[:] = lanes(singles[0]) * rows[1, 0]
    out[0], out[1] = largest(lanes(scratch)), bits_of((lanes(scratch) > 0) & differs(integers[0], 2))
    out[2] = largest(gather(rows, list(integers[0][:8]))[3])


def test_lanes_mix_with_scalars():
    singles, integers = np.float32([np.arange(16) - 8]), np.uint32([np.arange(16) % 3])
    run(in_lanes_of_both_precisions, singles, integers, np.arange(16.0).reshape(4, 4), out := np.zeros(3))
    assert out.tolist() == [28, sum(1 << lane for lane in range(9, 16) if lane % 3 != 2), 11]


@procedural
def count_down(flags):
    flags[0] -= 1
    flags[1] = flags[0] & 1


@procedural
def add_flag(flags, totals, index):
    totals[index] += flags[0]


@pytest.mark.parametrize("threads", [1, 2])
def test_a_program_repeats_and_skips_parallel_stages(threads):
    flags, totals, program = np.array([8, 0]), np.zeros(2, int), Program(4, threads=2)
    body, odd = program.part(), program.part()
    odd.add_over(slice(0, 2), lambda own: (add_flag, flags, totals, own.start))
    body.add(count_down, flags)
    body.when(flags[1:], odd)
    program.repeat_while(flags, body)
    program.run(1, ThreadTeam(threads))
    assert totals.tolist() == [7 + 5 + 3 + 1] * 2

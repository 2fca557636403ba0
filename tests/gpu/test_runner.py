"""The PTX runner itself, on small kernels. Results are as NVIDIA's PTX manual defines them."""

import functools
import struct
import subprocess

import pytest

from tests.gpu import programs

# %out points at the thread's own word, %all at the first, and %own at its word of shared memory.
KERNEL = """
.target sm_75
.global .align 4 .b32 primes[3] = {2, 3, 5};
.func (.param .b32 result) twice(.param .b32 x) {
  .reg .b32 %v;
  ld.param.u32 %v, [x]; add.s32 %v, %v, %v; st.param.u32 [result], %v; ret;
}
.visible .entry test(.param .u64 words) {
  .reg .b32 %r<4>, %t, %own; .reg .b64 %d<3>, %all, %out; .reg .pred %p; .reg .f32 %f;
  .shared .align 4 .b8 room[256];
  mov.u32 %t, %tid.x; mov.u32 %own, room; mad.lo.s32 %own, %t, 4, %own;
  ld.param.u64 %all, [words]; mad.wide.u32 %out, %t, 8, %all;
  BODY
  ret;
}
"""
STORE = "st.global.u32 [%out], %r0;"


@functools.cache
def program():
    return programs.build("run_ptx", "run_ptx")


def launch(body, threads=1, blocks=1, reverse=False):
    command = [program(), str(blocks), str(threads), *["reverse"] * reverse]
    text = KERNEL.replace("BODY", body)
    return subprocess.run(command, input=text, capture_output=True, text=True)


def words(body, threads=1, **options):
    result = launch(body, threads, **options)
    assert result.returncode == 0, result.stderr
    return list(map(int, result.stdout.split()))[:threads]


def bits(number):
    return struct.unpack("I", struct.pack("f", number))[0]


@pytest.mark.parametrize(
    ("body", "want"),
    [
        ("shr.s32 %r0, -8, 40;", 2**32 - 1),
        ("shr.u32 %r0, -8, 32;", 0),
        ("shl.b32 %r0, 1, 32;", 0),
        ("mul.hi.s32 %r0, -1, 2;", 2**32 - 1),
        ("mul.hi.u32 %r0, -1, 2;", 1),
        ("mul.wide.s32 %d0, -3, 2; mov.b64 {_, %r0}, %d0;", 2**32 - 1),
        ("add.cc.u32 %r1, -1, 1; addc.u32 %r0, 5, 0;", 6),
        ("sub.cc.u32 %r1, 0, 1; subc.u32 %r0, 5, 0;", 4),
        ("rem.s32 %r0, -7, 4;", 2**32 - 3),
        ("clz.b64 %r0, 1;", 63),
        ("brev.b32 %r0, 3;", 3 << 30),
        ("prmt.b32 %r0, 0x80020100, 0x07060504, 0xB741;", 0xFF070401),
        ("bfi.b32 %r0, 0xFF, 0x1001, 4, 4;", 0x10F1),
        ("shf.l.wrap.b32 %r0, 0x80000000, 1, 33;", 3),
        ("setp.ne.f32 %p, 0f7FC00000, 0f3F800000; selp.u32 %r0, 1, 2, %p;", 2),
        ("setp.neu.f32 %p, 0f7FC00000, 0f3F800000; selp.u32 %r0, 1, 2, %p;", 1),
        ("cvt.rzi.s32.f32 %r0, 0f7F800000;", 2**31 - 1),
        ("cvt.rni.f32.f32 %r0, 0f40200000;", bits(2)),
        ("cvt.rn.f16.f32 %r1, 0f3F801001; cvt.f32.f16 %r0, %r1;", bits(1 + 2**-10)),
        ("fma.rm.f32 %r0, 0f3F800000, 0f3F800000, 0f80000001;", bits(1) - 1),
        ("ld.global.u32 %r0, [primes+8];", 5),
        ("st.shared.u32 [%own], 255; ld.shared.s8 %r0, [%own];", 2**32 - 1),
        (
            """{ .param .b32 a; .param .b32 b; st.param.u32 [a], 21;
                 call.uni (b), twice, (a); ld.param.u32 %r0, [b]; }""",
            42,
        ),
    ],
)
def test_an_instruction(body, want):
    assert words(body + STORE) == [want]


@pytest.mark.parametrize(
    ("body", "want"),
    [
        ("shfl.sync.bfly.b32 %r0|%p, %t, 5, 31, -1;", lambda t: t ^ 5),
        ("shfl.sync.up.b32 %r0, %t, 2, 0, -1;", lambda t: t - 2 * (t >= 2)),
        ("shfl.sync.down.b32 %r0, %t, 1, 0x181F, -1;", lambda t: t + (t % 8 < 7)),
        ("shfl.sync.idx.b32 %r0, %t, 0, 0x1C1F, -1;", lambda t: t // 4 * 4),
        ("setp.lt.u32 %p, %t, 3; vote.sync.ballot.b32 %r0, %p, -1;", lambda t: 7),
        (
            """mov.u32 %r0, 0;
               again: setp.lt.u32 %p, %r0, %t; @!%p bra done; add.s32 %r0, %r0, 1; bra.uni again;
               done: shfl.sync.bfly.b32 %r0, %r0, 31, 31, -1;""",
            lambda t: 31 - t,
        ),
    ],
)
def test_lanes_exchange_values(body, want):
    assert words(body + STORE, 32) == list(map(want, range(32)))


def swap_with(distance, barrier):
    return f"""st.shared.u32 [%own], %t; {barrier}
        xor.b32 %r1, %own, {4 * distance}; ld.shared.u32 %r0, [%r1]; {STORE}"""


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(("distance", "barrier"), [(1, "bar.warp.sync -1;"), (32, "bar.sync 0;")])
def test_a_barrier_orders_shared_memory(distance, barrier, reverse):
    assert words(swap_with(distance, barrier), 64, reverse=reverse) == [
        t ^ distance for t in range(64)
    ]


@pytest.mark.parametrize(("reverse", "last"), [(False, 2), (True, 0)])
def test_blocks_run_in_either_order(reverse, last):
    assert words("mov.u32 %r0, %ctaid.x;" + STORE, blocks=3, reverse=reverse) == [last]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("ret; tanh.approx.f32 %f, %f;", "an unknown instruction: tanh"),
        ("add.sat.s32 %r0, 1, 2;", "an unknown instruction: add.sat"),
        ("add.rz.f32 %f, %f, %f;", "an unknown instruction: add.rz"),
        ("mov.u32 %r0, %clock;", "an unknown operand, %clock"),
        ("ld.global.v2.u64 {%d0, %d1}, [%all+8];", "a misaligned access"),
        ("st.global.u64 [%out+8], 0;", "an access out of bounds"),
        ("ld.shared.u32 %r0, [%own+4096];", "an access out of bounds"),
        ("ld.shared.u32 %r0, [%own];", "shared memory that nothing wrote"),
        (swap_with(1, ""), "a race in shared memory"),
        (swap_with(1, "bar.warp.sync -1;") + "st.shared.u32 [%own], 0;", "a race in shared memory"),
        (
            "st.shared.u32 [%own], 0; bar.sync 0;" + swap_with(32, "bar.warp.sync -1;"),
            "a race in shared memory",
        ),
        (
            """setp.lt.u32 %p, %laneid, 3; @%p bra other; bar.warp.sync -1; ret;
               other: bar.warp.sync -1;""",
            "lanes wait for others that never come",
        ),
        ("div.u32 %r0, 1, %t;", "division by zero"),
    ],
)
def test_a_fault_is_an_error(body, message):
    result = launch(body, 64)
    assert result.returncode != 0
    assert message in result.stderr


def test_a_warp_counts_each_side_of_a_branch_once():
    def count(body):
        return int(launch(body, 32).stdout.split()[-1])

    body = """setp.lt.u32 %p, %t, 3; @%p bra other; add.s32 %r0, %t, 1; bra.uni done;
              other: add.s32 %r0, %t, 2; done: mov.u32 %r1, %r0; neg.s32 %r0, %r1;"""
    assert count(body) - count("") == 6

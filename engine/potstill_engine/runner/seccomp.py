"""A seccomp filter for what Landlock leaves open, as described in seccomp(2)."""

import ctypes
import errno
import os
import platform
import socket
import struct

_PR_SET_SECCOMP, _MODE_FILTER = 22, 2
_LOAD, _JUMP_IF_EQUAL, _JUMP_IF_AT_LEAST, _JUMP_IF_ANY, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16
_ALLOW, _ERROR, _KILL = 0x7FFF0000, 0x00050000, 0x80000000
_X32 = 0x40000000
_CLONE_THREAD = 0x10000

# For each machine: its column in the tables below, and its code in the kernel's audit.h.
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_SOCKET, _CLONE, _CLONE3 = (41, 198), (56, 220), (435, 435)
_TGKILL, _PRLIMIT = (234, 131), (302, 261)
_DENIED = {
    # Talking to anything but the worker.
    "connect": (42, 203),
    "accept": (43, 202),
    "accept4": (288, 242),
    "sendto": (44, 206),
    "sendmsg": (46, 211),
    "sendmmsg": (307, 269),
    "io_uring_setup": (425, 425),
    # Outliving the job, or reaching into other processes.
    "fork": (57, None),
    "vfork": (58, None),
    "execve": (59, 221),
    "execveat": (322, 281),
    "kill": (62, 129),
    "tkill": (200, 130),
    "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240),
    "pidfd_send_signal": (424, 424),
    "shmat": (30, 196),
    "pidfd_open": (434, 434),
    "ptrace": (101, 117),
    "process_vm_readv": (310, 270),
    "process_vm_writev": (311, 271),
    # Changing files that it cannot open.
    "chown": (92, None),
    "lchown": (94, None),
    "fchownat": (260, 54),
    "setxattr": (188, 5),
    "lsetxattr": (189, 6),
    "setxattrat": (463, 463),
    "truncate": (76, 45),
    # What a worker that runs as root would otherwise hand on.
    "bpf": (321, 280),
    "init_module": (175, 105),
    "finit_module": (313, 273),
    "keyctl": (250, 219),
    "open_by_handle_at": (304, 265),
    "reboot": (169, 142),
    "setns": (308, 268),
    "unshare": (272, 97),
}
# These report success and do nothing, because libraries call them on their own temporary files.
_IGNORED = {"chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452)}


def restrict() -> bool:
    """False if this machine or kernel cannot take the filter."""
    if platform.machine() not in _MACHINES:
        return False
    column, architecture = _MACHINES[platform.machine()]
    refuse = _ERROR | errno.EPERM
    program = [
        (_LOAD, 0, 0, _ARCHITECTURE),
        (_JUMP_IF_EQUAL, 1, 0, architecture),
        (_RETURN, 0, 0, _KILL),
        (_LOAD, 0, 0, _NUMBER),
        (_JUMP_IF_AT_LEAST, 0, 1, _X32),
        (_RETURN, 0, 0, _KILL),
    ]
    # A filter cannot read clone3's flags. Told that there is no such call, libc uses clone.
    answers: list[tuple[tuple[int, int | None], int]] = [(_CLONE3, _ERROR | errno.ENOSYS)]
    answers += [(numbers, refuse) for numbers in _DENIED.values()]
    answers += [(numbers, _ERROR) for numbers in _IGNORED.values()]
    for numbers, answer in answers:
        if (number := numbers[column]) is not None:
            program += [(_JUMP_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, answer)]
    conditions = (
        # CUDA's driver opens a Unix socket when it starts; it can connect to nothing.
        (_SOCKET, _JUMP_IF_EQUAL, socket.AF_UNIX),
        (_CLONE, _JUMP_IF_ANY, _CLONE_THREAD),
        # Signals and limits, for this process alone.
        (_TGKILL, _JUMP_IF_EQUAL, os.getpid()),
        (_PRLIMIT, _JUMP_IF_EQUAL, 0),
    )
    for pair, test, value in conditions:
        program += [
            (_JUMP_IF_EQUAL, 0, 4, pair[column]),
            (_LOAD, 0, 0, _FIRST_ARGUMENT),
            (test, 0, 1, value),
            (_RETURN, 0, 0, _ALLOW),
            (_RETURN, 0, 0, refuse),
        ]
    program.append((_RETURN, 0, 0, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    return bool(ctypes.CDLL(None).prctl(_PR_SET_SECCOMP, _MODE_FILTER, header, 0, 0) == 0)

"""What all the processes of a command did to the files under one folder, from the log of strace."""

import os
import re
from collections import namedtuple

CALLS = (
    "openat,creat,write,pwrite64,writev,pwritev,ftruncate,fallocate,copy_file_range,fsync,fdatasync,"
    "mkdir,mkdirat,rename,renameat,renameat2,link,linkat,unlink,unlinkat,rmdir,chdir,fchdir"
)
LINE = re.compile(r"(\w+)\((.*)\) += (\d+)(?:<([^>]*)>)?")
TEXT = re.compile(r'"((?:\\x..)*)"')
DESCRIPTOR = re.compile(r"<((?:\\x..)*)>")

# `began` is how many events had ended when this call did begin. A sync's `detail` is its program and return addresses, if recorded.
Event = namedtuple("Event", "kind path detail began")


def decode(escaped):
    return bytes.fromhex(escaped.replace("\\x", ""))


def path_of(argument):
    return os.fsdecode(decode(DESCRIPTOR.search(argument)[1])).removesuffix(" (deleted)")


class Listener:
    def __init__(self, root):
        self.root, self.events, self.nameless, self.places = str(root), [], {}, {}
        self.stacks = {}  # that of each thread's next sync, from tools/sync_stacks

    def add(self, began, kind, path, detail=None):
        if (path + "/").startswith(self.root + "/"):
            self.events.append(Event(kind, os.path.relpath(path, self.root), detail, began))

    def paths(self, process, arguments):
        """Those that a call names, each from the descriptor before it."""
        found, start = [], self.places.get(process, self.root)
        for argument in arguments:
            if TEXT.match(argument):
                path = os.fsdecode(decode(TEXT.match(argument)[1]))
                found.append(self.nameless.get((process, path)) or os.path.normpath(os.path.join(start, path)))
            elif DESCRIPTOR.search(argument):
                start = path_of(argument)
        return found

    def hear(self, process, text, began):
        if text.startswith("write(-1,"):
            self.stacks[process] = os.fsdecode(decode(TEXT.search(text)[1])).split("\n")
        if not (parts := LINE.match(text)):
            return  # it failed
        call, listed, result, opened = parts.groups()
        arguments, result = listed.split(", "), int(result)
        if call in ("openat", "creat"):
            # A process that is killed as the call returns has no descriptor left to look up.
            path = path_of(f"<{opened}>") if opened else self.paths(process, arguments)[0]
            if "O_TMPFILE" in listed:
                self.nameless[process, f"/proc/self/fd/{result}"] = path
                self.add(began, "nameless", path)
            elif "O_CREAT" in listed or call == "creat":
                self.add(began, "create", path)
            if "O_TRUNC" in listed or call == "creat":
                self.add(began, "resize", path, 0)
        elif "write" in call:
            data = b"".join(map(decode, TEXT.findall(listed)))[:result]
            self.add(began, "write", path_of(arguments[0]), (int(arguments[-1]) if call[0] == "p" else None, data))
        elif call == "ftruncate":
            self.add(began, "resize", path_of(arguments[0]), int(arguments[1]))
        elif call == "fallocate" and arguments[1] == "0":
            self.add(began, "extend", path_of(arguments[0]), int(arguments[2]) + int(arguments[3]))
        elif call.endswith("chdir"):
            self.places[process] = path_of(arguments[0]) if call[0] == "f" else self.paths(process, arguments)[0]
        elif call.endswith("sync"):
            self.add(began, "sync", path_of(arguments[0]), self.stacks.pop(process, None))
        elif call.startswith(("rename", "link")):
            source, target = self.paths(process, arguments)
            kind = "exchange" if "RENAME_EXCHANGE" in listed else "link" if call[0] == "l" else "rename"
            self.add(began, kind, target, os.path.relpath(source, self.root))
        elif call.startswith(("mkdir", "unlink", "rmdir")):
            self.add(began, "mkdir" if call[0] == "m" else "remove", self.paths(process, arguments)[0])


def watching(log):
    """The words that go before a command, so that its calls are written to `log`."""
    words = ["strace", "-f", "--seccomp-bpf", "-qq", "-y", "-xx", "-s", str(1 << 26), "-o", str(log)]
    words += ["-e", "inject=copy_file_range:error=ENOSYS"]  # so that cp shows its data
    return [*words, "-e", f"trace={CALLS}", "-e", "signal=none"]


def events_of(log, root):
    listener, unfinished = Listener(root), {}
    for line in log.read_text().splitlines():
        process, text = line.split(None, 1)
        if text.endswith("<unfinished ...>"):
            unfinished[process] = text.removesuffix(" <unfinished ...>"), len(listener.events)
        elif text.startswith("<..."):
            start, began = unfinished.pop(process)
            listener.hear(process, start + text.partition("resumed>")[2], began)
        else:
            listener.hear(process, text, len(listener.events))
    return listener.events

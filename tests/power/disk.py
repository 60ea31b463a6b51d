"""A disk that promises no more than POSIX does: a file's data lasts once the file is synced, a name once
its folder is, and a rename is all or nothing. Of everything else, a power cut may keep any part."""

import os
import shutil
from pathlib import Path

SECTOR = 512
# Each says whether a change of names is kept, and what becomes of a file's unsynced data.
FATES = {
    "nothing": (lambda _: False, "lost"),
    "names without data": (lambda _: True, "lost"),
    "zeros": (lambda _: True, "zeros"),
    "everything": (lambda _: True, "kept"),
    "torn data": (lambda _: True, "torn"),
    "any names": (lambda random: random.random() < 0.5, "kept"),
    "any part": (lambda random: random.random() < 0.7, "any"),
}


def apply(content, offset, data):
    """With no data, `offset` is the new size."""
    content.extend(bytes(max(0, offset - len(content))))
    if data is None:
        del content[offset:]
    else:
        content[offset : offset + len(data)] = data


class File:
    def __init__(self, content=b""):
        self.lasting, self.now, self.pending = bytearray(content), bytearray(content), []

    def change(self, time, offset, data):
        self.pending.append((time, offset, data))
        apply(self.now, offset, data)

    def sync(self, before):
        while self.pending and self.pending[0][0] < before:
            apply(self.lasting, *self.pending.pop(0)[1:])

    def after_cut(self, fate, random):
        if fate == "any" and self.pending:
            fate = random.choice(["lost", "zeros", "kept", "torn"])
        if fate == "kept" or not self.pending:
            return bytes(self.now)
        content = bytearray(self.lasting)
        if fate != "lost":
            apply(content, len(self.now), None)
        for _, offset, data in self.pending if fate == "torn" else []:
            for start in range(offset // SECTOR * SECTOR, offset + len(data or b""), SECTOR):
                first = max(start, offset)
                if data and random.random() < 0.5:
                    apply(content, first, data[first - offset : start + SECTOR - offset])
        return bytes(content)


class Folder:
    def __init__(self):
        self.lasting, self.now = {}, {}


def read_tree(path):
    """Bytes for a file, and a dictionary for a folder."""
    return {child.name: read_tree(child) for child in Path(path).iterdir()} if Path(path).is_dir() else Path(path).read_bytes()


def write_tree(path, tree):
    shutil.rmtree(path, ignore_errors=True)
    os.mkdir(path)
    for name, child in tree.items():
        write_tree(f"{path}/{name}", child) if isinstance(child, dict) else Path(path, name).write_bytes(child)


def node_of(tree):
    if not isinstance(tree, dict):
        return File(tree)
    folder = Folder()
    folder.lasting = {name: node_of(child) for name, child in tree.items()}
    folder.now = dict(folder.lasting)
    return folder


class Disk:
    def __init__(self, tree):
        self.root, self.nameless = node_of(tree), {}
        self.pending = []  # (time, [(folder, name, node or None)]), each all or nothing

    def find(self, path):
        node = self.root
        for name in Path(path).parts:
            node = node.now.get(name) if node else None
        return node or self.nameless.get(path)

    def name(self, time, *changes):
        entries = [(self.find(os.path.dirname(path)), os.path.basename(path), node) for path, node in changes]
        self.pending.append((time, entries))
        set_entries(entries, lambda folder: folder.now)

    def sync_folder(self, folder, before):
        """A move between two folders also needs the earlier changes of those names."""
        needed, lasting, later = set(), [], []
        for time, entries in reversed(self.pending):
            if time < before and any(own is folder or (own, name) in needed for own, name, _ in entries):
                needed |= {(own, name) for own, name, _ in entries}
                lasting.append(entries)
            else:
                later.append((time, entries))
        for entries in reversed(lasting):
            set_entries(entries, lambda own: own.lasting)
        self.pending = later[::-1]

    def take(self, time, event):
        kind, path, detail, began = event
        node = self.find(path)
        if kind == "nameless":
            self.nameless[path] = File()
        elif kind in ("create", "mkdir") and not node:
            self.name(time, (path, File() if kind == "create" else Folder()))
        elif kind == "remove":
            self.name(time, (path, None))
        elif kind == "link":
            self.name(time, (path, self.find(detail)))
        elif kind in ("rename", "exchange") and node is not self.find(detail):
            self.name(time, (path, self.find(detail)), (detail, node if kind == "exchange" else None))
        elif isinstance(node, Folder) and kind == "sync":
            self.sync_folder(node, began)
        elif not isinstance(node, File):
            pass  # it has lost its name
        elif kind == "sync":
            node.sync(began)
        elif kind == "write":
            node.change(time, len(node.now) if detail[0] is None else detail[0], detail[1])
        elif kind in ("resize", "extend"):
            node.change(time, detail if kind == "resize" else max(detail, len(node.now)), None)

    def after_cut(self, fate, random):
        keeps, data_fate = FATES[fate]
        names, contents = {}, {}
        for _, entries in self.pending:
            if keeps(random):
                set_entries(entries, lambda folder: names.setdefault(folder, dict(folder.lasting)))

        def tree_of(node):
            if isinstance(node, Folder):
                return {name: tree_of(child) for name, child in names.get(node, node.lasting).items()}
            if node not in contents:
                contents[node] = node.after_cut(data_fate, random)
            return contents[node]

        return tree_of(self.root)


def set_entries(entries, listing_of):
    for folder, name, node in entries:
        listing_of(folder).pop(name, None)
        if node:
            listing_of(folder)[name] = node

"""Numbers the stacks that the workers have not seen before, and counts their addresses and branches."""

cimport cython
from libc.stdint cimport uint32_t

from uncore_plugin._native.byte_buffer cimport append
from uncore_plugin._native.code_map cimport UNMAPPED
from uncore_plugin._native.sample_worker cimport Branch, Hit, NewStack

import os

cdef enum:
    MISPREDICTED = 1
    PREDICTED = 2
    BRANCH_TYPE_SHIFT = 20
    CALLS_AND_RETURNS = 0b1110000  # a bit for each of the kernel's branch types


@cython.final
cdef class SampleTables:
    def __cinit__(self, tasks, Py_ssize_t most_nodes):
        self.tasks, self.most_nodes, self.page = tasks, most_nodes, os.sysconf("SC_PAGESIZE")
        self.numbers, self.frames, self.nodes = {}, {}, []
        self.branches, self.instructions, self.pages = {}, {}, {}

    cdef int add(self, SampleWorker worker, list processes) except -1:
        """Take in what the worker has found in a batch. `processes` go by the batch's lives."""
        cdef const char *at = worker.new_stacks.data
        cdef const NewStack *new
        cdef uint32_t node
        if (worker.new_stacks.is_out_of_memory or worker.samples.is_out_of_memory or worker.hits.is_out_of_memory
                or worker.branches.is_out_of_memory):
            raise MemoryError
        while at < worker.new_stacks.data + worker.new_stacks.used:
            new = <const NewStack *>at
            node = self.node_of(processes[new.life], <const Place *>(new + 1), new.depth)
            append(&worker.nodes, &node, sizeof(node))
            at += sizeof(NewStack) + new.depth * sizeof(Place)
        if worker.nodes.is_out_of_memory:
            raise MemoryError
        self.count_hits(worker, processes)
        return self.count_branches(worker, processes)

    cdef int64_t frame_of(self, process, Place place) except -1:
        if place.module < 0:
            return self.tasks.frame(process, place.module, place.offset)
        key = place.module, place.offset
        frame = self.frames.get(key)
        if frame is None:
            frame = self.frames[key] = self.tasks.frame(process, place.module, place.offset)
        return frame

    cdef int64_t node_of(self, process, const Place *places, Py_ssize_t depth) except -1:
        cdef int64_t node = -1
        while depth:
            depth -= 1
            node = self.child(node, self.frame_of(process, places[depth]), len(self.numbers) < self.most_nodes)
            if node < 0:
                self.shortened += 1
                return self.child(-1, self.frame_of(process, places[0]), True)
        return node

    cdef int64_t child(self, int64_t parent, int64_t frame, bint may_add) except -2:
        key = (parent + 1) << 32 | frame
        node = self.numbers.get(key)
        if node is None:
            if not may_add:
                return -1
            node = self.numbers[key] = len(self.numbers)
            self.nodes.append((parent, frame))
        return node

    cdef int count_hits(self, SampleWorker worker, list processes) except -1:
        cdef const Hit *hit = <const Hit *>worker.hits.data
        while <const char *>hit < worker.hits.data + worker.hits.used:
            process = processes[hit.life]
            if hit.place.module == UNMAPPED:
                key = (*self.tasks.look_again(process, hit.instruction), hit.instruction)
            else:
                key = hit.place.module, hit.place.offset, hit.instruction
            self.instructions[key] = self.instructions.get(key, 0) + 1
            if hit.data:
                key = process.pid, hit.data & ~(self.page - 1)
                self.pages[key] = self.pages.get(key, 0) + 1
            hit += 1
        return 0

    cdef int count_branches(self, SampleWorker worker, list processes) except -1:
        cdef const Branch *branch = <const Branch *>worker.branches.data
        cdef list tally
        while <const char *>branch < worker.branches.data + worker.branches.used:
            process = processes[branch.life]
            is_call = CALLS_AND_RETURNS >> (branch.flags >> BRANCH_TYPE_SHIFT & 15) & 1
            key = self.frame_of(process, branch.source), self.frame_of(process, branch.target), is_call
            tally = self.branches.get(key)
            if tally is None:
                tally = self.branches[key] = [0, 0, 0]
            tally[0] += 1
            tally[1] += branch.flags & (MISPREDICTED | PREDICTED) != 0
            tally[2] += branch.flags & MISPREDICTED
            branch += 1
        return 0

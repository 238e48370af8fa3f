"""Takes a batch of samples out of the kernel's rings.

A batch has three steps. One thread scans the rings for the records about tasks and mappings, which Python applies in
the order of time. Then workers turn the samples into stacks, each ring on one of them. At last the stacks that are new
get their numbers. The GIL is needed for each mapping, thread and new stack, but not for each sample.
"""

cimport cython
from libc.stdint cimport UINT64_MAX, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memset

from uncore_plugin._native.byte_buffer cimport ByteBuffer, append, extend
from uncore_plugin._native.code_map cimport CodeMap
from uncore_plugin._native.finished_samples cimport FinishedSamples
from uncore_plugin._native.mutex cimport pthread_mutex_lock, pthread_mutex_unlock
from uncore_plugin._native.object_events cimport ObjectEvents
from uncore_plugin._native.perf_records cimport (
    MOST_RECORD_WORDS, LOST_COUNT, PERF_RECORD_LOST, PERF_RECORD_SAMPLE, PERF_RECORD_THROTTLE, PERF_RECORD_UNTHROTTLE,
    TASK, Task, Word, time_of,
)
from uncore_plugin._native.sample_ring cimport SampleRing
from uncore_plugin._native.sample_tables cimport SampleTables
from uncore_plugin._native.sample_worker cimport (
    MOST_GENERATORS, Batch, Data, EventId, Generator, Life, Sample, SampleWorker, Tally, Use,
)
from uncore_plugin._native.sampled_rows cimport SampledRows

cdef extern from "<pthread.h>" nogil:
    ctypedef unsigned long pthread_t
    int pthread_create(pthread_t *thread, const void *attributes, void *(*work)(void *) noexcept nogil, void *argument)
    int pthread_join(pthread_t thread, void **result)

cdef extern from "system.h" nogil:
    long take_next(long *counter)

cdef enum:
    MOST_WORKERS = 64
    SAMPLES_A_WORKER = 1000  # fewer are not worth starting a thread for
    RECENT_TASKS = 256

ctypedef struct RingPair:
    void *first
    void *second

ctypedef struct Shift:  # one worker's part in a batch
    void *worker
    const RingPair *pairs
    long count
    long *next


cdef void *work(void *argument) noexcept nogil:
    cdef Shift *shift = <Shift *>argument
    cdef long index = take_next(shift.next)
    while index < shift.count:
        if shift.pairs[index].second != <void *>None:  # first, since the other's samples stand in where this was full
            (<SampleWorker>shift.worker).drain(<SampleRing>shift.pairs[index].second, None)
        (<SampleWorker>shift.worker).drain(<SampleRing>shift.pairs[index].first, <SampleRing>shift.pairs[index].second)
        (<SampleWorker>shift.worker).fill_in_callers()
        index = take_next(shift.next)
    return NULL


@cython.final
cdef class SampleReader:
    cdef object tasks
    cdef SampleTables tables
    cdef ObjectEvents objects
    cdef list workers, lanes
    cdef ByteBuffer generators, ids, lives, pairs
    cdef ByteBuffer changes, sampled  # of the current batch: the records that are no samples, and the samples' tasks
    cdef ByteBuffer finished
    cdef uint64_t due
    cdef uint32_t recent[RECENT_TASKS]
    cdef Batch batch
    cdef Word spare[MOST_RECORD_WORDS]

    def __cinit__(self, tasks, SampleTables tables, list workers, list lanes, ObjectEvents objects=None):
        self.objects = objects
        self.tasks, self.tables, self.workers, self.lanes = tasks, tables, workers[:MOST_WORKERS], lanes
        for worker in self.workers:
            (<SampleWorker?>worker).batch = &self.batch

    def __dealloc__(self):
        free(self.generators.data)
        free(self.ids.data)
        free(self.lives.data)
        free(self.pairs.data)
        free(self.changes.data)
        free(self.sampled.data)
        free(self.finished.data)

    cdef int check_memory(self) except -1:
        if (self.generators.is_out_of_memory or self.ids.is_out_of_memory or self.lives.is_out_of_memory
                or self.pairs.is_out_of_memory or self.changes.is_out_of_memory or self.sampled.is_out_of_memory
                or self.finished.is_out_of_memory):
            raise MemoryError
        return 0

    def add_generator(self, Use use, uint64_t contents, bint lacks_callers=False, Data data=Data.NO_DATA):
        cdef Generator generator = Generator(use, data, lacks_callers, contents, 0, UINT64_MAX, UINT64_MAX)
        if self.generators.used == MOST_GENERATORS * sizeof(Generator):
            raise OverflowError("too many sampling events")
        append(&self.generators, &generator, sizeof(generator))
        self.check_memory()
        return self.generators.used // sizeof(Generator) - 1

    def keep(self, size_t generator, since, uint64_t until):
        assert generator < self.generators.used // sizeof(Generator)
        if since is not None:
            (<Generator *>self.generators.data)[generator].since = since
        (<Generator *>self.generators.data)[generator].until = until

    def stand_in(self, size_t generator, uint64_t since):
        assert generator < self.generators.used // sizeof(Generator)
        (<Generator *>self.generators.data)[generator].stands_in_since = since

    def add_event(self, uint64_t id, uint32_t generator):
        cdef EventId entry = EventId(id, generator)
        assert generator < self.generators.used // sizeof(Generator)
        assert not self.ids.used or (<EventId *>(self.ids.data + self.ids.used) - 1).id < id
        append(&self.ids, &entry, sizeof(entry))

    def read(self, list pairs, uint64_t until, bint paused):
        cdef SampleRing first, second
        cdef RingPair pair
        self.pairs.used = self.changes.used = self.sampled.used = self.due = 0
        memset(self.recent, 0, sizeof(self.recent))
        for first, second in pairs:
            pair = RingPair(<void *>first, <void *>second)
            append(&self.pairs, &pair, sizeof(pair))
        with nogil:
            self.scan_all(until)
        if self.objects is not None:
            self.objects.list_tasks(&self.sampled)
        self.check_memory()
        self.apply_changes()
        lives = self.find_lives()
        self.batch = Batch(
            <const Generator *>self.generators.data, <const EventId *>self.ids.data, <const Life *>self.lives.data,
            self.ids.used // sizeof(EventId), len(lives), paused)
        workers = self.workers[:1 + self.due // SAMPLES_A_WORKER]
        self.run(workers)
        if self.objects is not None:
            self.objects.unwind(workers[0], until)
        tallies = self.gather(workers, [life.process for life in lives])
        if self.objects is not None:
            self.objects.hand_over(workers[0])
        return tallies

    cdef void scan_all(self, uint64_t until) noexcept nogil:
        cdef const RingPair *pairs = <const RingPair *>self.pairs.data
        cdef size_t index
        for index in range(self.pairs.used // sizeof(RingPair)):
            self.scan(<SampleRing>pairs[index].first, until)
            if pairs[index].second != <void *>None:
                self.scan(<SampleRing>pairs[index].second, until)

    cdef void scan(self, SampleRing ring, uint64_t until) noexcept nogil:
        """Whatever made a sample possible is in a ring before the sample is taken, so no record needs time to settle."""
        cdef const Word *record
        cdef Task task
        pthread_mutex_lock(&ring.lock)
        cdef uint64_t head = ring.head()
        while ring.scanned < head:
            record = ring.record_at(ring.scanned, self.spare)
            if time_of(record) > until:
                break
            ring.scanned += record.header.size
            if record.header.type == PERF_RECORD_SAMPLE:
                self.due += 1
                task = record[TASK].task
                if self.recent[task.tid % RECENT_TASKS] != task.tid or not task.tid:
                    self.recent[task.tid % RECENT_TASKS] = task.tid
                    append(&self.sampled, &task, sizeof(task))
            elif record.header.type == PERF_RECORD_LOST:
                ring.lost += record[LOST_COUNT].whole
            elif record.header.type == PERF_RECORD_THROTTLE:
                ring.throttles += 1
            elif record.header.type != PERF_RECORD_UNTHROTTLE:
                append(&self.changes, record, record.header.size)
        pthread_mutex_unlock(&ring.lock)

    cdef int apply_changes(self) except -1:
        cdef const Word *record
        cdef size_t at = 0
        changes = []
        while at < self.changes.used:
            record = <const Word *>(self.changes.data + at)
            body = (<const char *>record)[8:record.header.size]
            changes.append((time_of(record), at, record.header.type, record.header.misc, body))
            at += record.header.size
        for time, _, kind, misc, body in sorted(changes):
            self.tasks.apply(time, kind, misc, body)
        return 0

    cdef list find_lives(self):
        cdef const Task *tasks = <const Task *>self.sampled.data
        cdef Life life
        cdef list lives = self.tasks.lives(
            {tasks[index].tid: tasks[index].pid for index in range(self.sampled.used // sizeof(Task))})
        self.lives.used = 0
        for each in lives:
            life = Life(each.tid, each.thread, each.since, each.salt, (<CodeMap?>each.code).view())
            append(&self.lives, &life, sizeof(life))
        self.check_memory()
        return lives

    cdef int run(self, list workers) except -1:
        """The calling thread is the first worker. If another thread cannot be started, the rest do its part."""
        cdef Shift shifts[MOST_WORKERS]
        cdef pthread_t threads[MOST_WORKERS]
        cdef long next_pair = 0
        cdef int index, started = 1, count = len(workers)
        for index in range(count):
            (<SampleWorker>workers[index]).begin_batch()
            shifts[index] = Shift(
                <void *>workers[index], <const RingPair *>self.pairs.data, self.pairs.used // sizeof(RingPair),
                &next_pair)
        with nogil:
            while started < count and not pthread_create(&threads[started], NULL, work, &shifts[started]):
                started += 1
            work(shifts)
            for index in range(1, started):
                pthread_join(threads[index], NULL)
        return 0

    cdef list gather(self, list workers, list processes):
        cdef SampleWorker worker
        cdef SampledRows lane
        cdef size_t index, generators = self.generators.used // sizeof(Generator)
        cdef list tallies = [[0, 0, 0] for _ in range(generators)]
        for worker in workers:
            self.tables.add(worker, processes)
            with nogil:
                self.finish_samples(worker)
            for lane in self.lanes:
                with nogil:
                    lane.add(<const Sample *>worker.samples.data, worker.samples.used // sizeof(Sample))
            for index in range(generators):
                tallies[index][0] += worker.tallies[index].kept
                tallies[index][1] += worker.tallies[index].late
                tallies[index][2] += worker.tallies[index].guessed
            memset(worker.tallies, 0, generators * sizeof(Tally))
        self.check_memory()
        return tallies

    cdef void finish_samples(self, SampleWorker worker) noexcept nogil:
        cdef const Sample *found = <const Sample *>worker.samples.data
        cdef Sample *finished = <Sample *>extend(&self.finished, worker.samples.used)
        cdef size_t index
        for index in range(worker.samples.used // sizeof(Sample) if finished else 0):
            finished[index] = found[index]
            finished[index].record.sample.node = (<const uint32_t *>worker.nodes.data)[found[index].record.sample.node]

    def take_samples(self):
        samples = FinishedSamples()
        (<FinishedSamples>samples).buffer = self.finished
        memset(&self.finished, 0, sizeof(self.finished))
        return samples

/* pmuon: names and counts CPU performance events on Linux. For C99 and C++11 on.
 * Build with `pkg-config --cflags --libs pmuon`. SPDX-License-Identifier: MIT OR Apache-2.0
 *
 *   pmuon_group      short stretches of this thread, as cheaply as the machine allows
 *   PMUON_REGION     named blocks of a program, on every thread, with a report at exit
 *   pmuon_counters   any list of events on a thread, process, CPU or cgroup
 *   pmuon_overflow   a callback at every Nth event
 *   pmuon_encode     a name as a perf_event_attr
 *
 * Events are lists as `pmuon stat -e` takes them. A function that returns int gives a negative
 * PMUON_ERR_ code if it fails, and pmuon_error_text() then says why. In the child of a fork a
 * handle can only be closed. No function is a cancellation point, or safe in a signal handler.
 *
 * Set the `size` of a structure that has one to its sizeof, and zero the rest. Later versions
 * add members at the end, and programs built against this header go on working. */
#ifndef PMUON_H
#define PMUON_H

#include <stddef.h>
#include <stdint.h>

/* Spares a call its jump through the procedure linkage table, and a first call the lookup. */
#ifdef __has_attribute
#if __has_attribute(__noplt__)
#define PMUON_FAST __attribute__((__noplt__))
#endif
#endif
#ifndef PMUON_FAST
#define PMUON_FAST
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* The library's version, as in "0.1.0". */
const char *pmuon_version(void);

/* Errors */

enum {
    PMUON_OK = 0,
    PMUON_ERR_ARGUMENT = -1,     /* a null pointer, a short array, a setting out of range */
    PMUON_ERR_EVENT = -2,        /* the list is malformed, or has an unknown name */
    PMUON_ERR_UNSUPPORTED = -3,  /* this machine cannot count an event */
    PMUON_ERR_DENIED = -4,       /* this user may not */
    PMUON_ERR_NO_COUNTER = -5,   /* the events do not fit the counters, or have lost them */
    PMUON_ERR_TARGET = -6,       /* no such process, thread, CPU or cgroup, or attaching failed */
    PMUON_ERR_LIMIT = -7,        /* too few file descriptors, or too little locked memory */
    PMUON_ERR_WRONG_THREAD = -8, /* the group is another thread's */
    PMUON_ERR_FORKED = -9,       /* the handle is the parent process's */
    PMUON_ERR_ORDER = -10,       /* the call cannot be made now */
    PMUON_ERR_SYSTEM = -11,      /* a system call failed */
    PMUON_ERR_INTERNAL = -12     /* a fault in pmuon */
};

/* The cause of the calling thread's latest failure, with the fix on a further line. It is never
 * null, and lasts until that thread's next failure. */
const char *pmuon_error_text(void);

/* Counts */

/* Stands where there is no number. A missing count is never 0. */
#define PMUON_NO_VALUE UINT64_MAX

enum {
    PMUON_NOT_READ = 0,      /* the call failed */
    PMUON_EXACT = 1,         /* counted for the whole time */
    PMUON_ESTIMATED = 2,     /* shared its counter, and is scaled up to the whole time */
    PMUON_NOT_SCHEDULED = 3, /* never had a counter */
    PMUON_UNSUPPORTED = 4,   /* this machine cannot count it */
    PMUON_DENIED = 5         /* this user may not count it */
};

enum { PMUON_LEVEL_USER = 1, PMUON_LEVEL_KERNEL = 2, PMUON_LEVEL_HYPERVISOR = 4 };

typedef struct pmuon_count {
    uint64_t value;      /* PMUON_NO_VALUE unless the status is exact or estimated */
    uint64_t raw;        /* the same before scaling */
    uint64_t enabled_ns; /* the time for which the event was to be counted */
    uint64_t running_ns; /* the part of that time for which it had a counter */
    uint32_t status;
    uint32_t levels; /* those counted. Without a modifier, all that this user may count */
    uint64_t reserved;
} pmuon_count;

/* As in "exact" or "not-scheduled". It is never null. */
const char *pmuon_status_name(uint32_t status);

/* Groups: events that count together on the thread that opened them, which alone may use them.
 * No read allocates. Hardware counters, the clocks, context switches and migrations need no system
 * call where the machine allows that. Other events take one read(2) for all. */

enum { PMUON_GROUP_MAX = 16 };

typedef struct pmuon_group pmuon_group;

/* A group's running totals at one moment. It may be copied. */
typedef struct pmuon_reading {
    uint64_t opaque[24];
} pmuon_reading;

/* Opens the events and starts them. It fails unless all can be counted, and at the same time. */
int pmuon_group_open(pmuon_group **group, const char *events);
/* Any thread may close a group that is not in use. Null is ignored. */
void pmuon_group_close(pmuon_group *group);

/* The number of events, and each one's name as it was written, or null. */
int pmuon_group_size(const pmuon_group *group);
const char *pmuon_group_name(const pmuon_group *group, size_t event);
/* 1 if reads can do without a system call, else 0. */
int pmuon_group_reads_in_user_space(const pmuon_group *group);

PMUON_FAST int pmuon_group_read(const pmuon_group *group, pmuon_reading *reading);

/* Each fills a count for every event, in an array with room for `capacity`: from `start` until now,
 * between two readings, or since opening or the last reset. */
PMUON_FAST int pmuon_group_since(const pmuon_group *group, const pmuon_reading *start,
                                 pmuon_count *counts, size_t capacity);
PMUON_FAST int pmuon_group_between(const pmuon_group *group, const pmuon_reading *start,
                                   const pmuon_reading *end, pmuon_count *counts, size_t capacity);
PMUON_FAST int pmuon_group_counts(const pmuon_group *group, pmuon_count *counts, size_t capacity);

/* Taking differences is far cheaper than stopping and starting. Readings outlast a reset. */
PMUON_FAST int pmuon_group_start(pmuon_group *group);
PMUON_FAST int pmuon_group_stop(pmuon_group *group);
PMUON_FAST int pmuon_group_reset(pmuon_group *group);

/* Options, for counters and overflows. A null pointer means the calling thread. */

enum {
    PMUON_THIS_THREAD = 0,  /* by default it follows nothing */
    PMUON_THIS_PROCESS = 1, /* every thread; by default it follows new threads */
    PMUON_PROCESS = 2,      /* every thread of `id`; by default it follows children */
    PMUON_THREAD = 3,       /* the thread `id`; by default it follows children */
    PMUON_CPUS = 4,         /* all work on `cpus`, or on every CPU */
    PMUON_CGROUP = 5        /* `cgroup` and those below it, on `cpus` or on every CPU */
};

enum {
    PMUON_FOLLOW_DEFAULT = 0,
    PMUON_FOLLOW_NOTHING = 1,
    PMUON_FOLLOW_THREADS = 2, /* new threads */
    PMUON_FOLLOW_CHILDREN = 3 /* new threads and processes */
};

enum {
    PMUON_STOPPED = 1, /* count nothing until started */
    PMUON_STRICT = 2   /* fail to open if any event cannot be counted, as overflows always do */
};

typedef struct pmuon_options {
    size_t size;
    uint32_t target;
    int32_t id;
    const char *cpus;   /* as in "0,2-5" */
    const char *cgroup; /* its directory, or its name as /proc/PID/cgroup shows it */
    uint32_t follow;
    uint32_t flags;
} pmuon_options;

/* Counters: any list on any target, from any thread. Events that do not fit take turns. */

typedef struct pmuon_counters pmuon_counters;

typedef struct pmuon_event_info {
    size_t size;
    const char *name; /* as it was written */
    const char *unit; /* of value * scale; "" for a plain number */
    double scale;
    /* As of the last read: why there is no count and what to do, or what the count covers if that is
     * not simply the target. Else null. It lasts until this event is next described. */
    const char *note;
} pmuon_event_info;

/* Opens the events and starts them. It fails if none can be counted. */
int pmuon_counters_open(pmuon_counters **counters, const char *events, const pmuon_options *options);
/* Null is ignored. */
void pmuon_counters_close(pmuon_counters *counters);

/* The number of events, with patterns expanded. */
int pmuon_counters_size(const pmuon_counters *counters);
int pmuon_counters_describe(pmuon_counters *counters, size_t event, pmuon_event_info *info);

/* Each fills a count for every event, summed over threads and CPUs: since opening or the last
 * reset, or since the previous lap. Neither allocates. */
PMUON_FAST int pmuon_counters_read(pmuon_counters *counters, pmuon_count *counts, size_t capacity);
PMUON_FAST int pmuon_counters_lap(pmuon_counters *counters, pmuon_count *counts, size_t capacity);

PMUON_FAST int pmuon_counters_start(pmuon_counters *counters);
PMUON_FAST int pmuon_counters_stop(pmuon_counters *counters);
PMUON_FAST int pmuon_counters_reset(pmuon_counters *counters);

/* Overflows. Each thread or CPU of the target has periods of its own. */

typedef struct pmuon_overflow pmuon_overflow;

typedef struct pmuon_hit {
    size_t size;      /* set by the library */
    const char *name; /* the event's, as it was written */
    size_t event;     /* its position in the list */
    uint64_t ip;
    uint64_t time_ns; /* on CLOCK_MONOTONIC */
    uint64_t period;  /* the one that ended; PMUON_NO_VALUE if it was changed before delivery */
    uint64_t count;   /* on this thread or CPU; PMUON_NO_VALUE if new threads are followed */
    int32_t pid;
    int32_t tid;
    uint32_t cpu;
    uint32_t reserved;
} pmuon_hit;

/* `hit` lasts for the call, which must return: no longjmp, exception or pthread_exit. It may start
 * and stop overflows and set their period, but not deliver, finish or close them. */
typedef void pmuon_callback(const pmuon_hit *hit, void *data);

typedef struct pmuon_totals {
    size_t size;
    uint64_t hits;
    uint64_t lost;        /* for lack of room, as when the callback is too slow */
    uint64_t throttles;   /* pauses that the kernel imposed for too high a rate */
    const char *notes;    /* what differed from what was asked, a line each; lasts until closing */
    uint32_t is_complete; /* 1 if every overflow that was due was delivered */
    uint32_t reserved;
} pmuon_totals;

/* Has each event overflow after every `period` of them, or as its own `period=` term says, and calls
 * `callback` on a background thread, which takes none of the program's signals. */
int pmuon_overflow_spawn(pmuon_overflow **overflow, const char *events, uint64_t period,
                         const pmuon_options *options, pmuon_callback *callback, void *data);
/* The same with no thread: `callback` is called from pmuon_overflow_deliver and _finish. */
int pmuon_overflow_open(pmuon_overflow **overflow, const char *events, uint64_t period,
                        const pmuon_options *options, pmuon_callback *callback, void *data);

/* A descriptor to poll, and not to read or close. It becomes readable once for each burst of
 * overflows. Deliver then, and also once after adding it to an event loop. */
int pmuon_overflow_fd(const pmuon_overflow *overflow);

enum { PMUON_TIMED_OUT = 1, PMUON_TARGET_EXITED = 2 };

/* Waits for an overflow for up to `timeout_ms`, or without limit if that is negative, and delivers
 * all that there are. It returns PMUON_OK if there was one, or else one of the above. */
int pmuon_overflow_deliver(pmuon_overflow *overflow, int timeout_ms);

int pmuon_overflow_start(pmuon_overflow *overflow);
int pmuon_overflow_stop(pmuon_overflow *overflow);
/* It needs a target that follows nothing. */
int pmuon_overflow_set_period(pmuon_overflow *overflow, uint64_t period);

/* Ends the overflows, and returns once the last has been delivered. `totals` may be null. */
int pmuon_overflow_finish(pmuon_overflow *overflow, pmuon_totals *totals);
/* No callback comes after this. It fails in a callback, and while another thread delivers. */
int pmuon_overflow_close(pmuon_overflow *overflow);

/* Regions: named blocks, counted on every thread that runs them. They are off, at the cost of a load
 * and a branch, until pmuon_regions_start or one of these variables turns them on:
 *
 *   PMUON_REGIONS          a list of events, which may have duration_time; or "on", or "off"
 *   PMUON_REGIONS_OUTPUT   the report's file, with %r, %h and %p for the rank, host and process
 *   PMUON_REGIONS_FORMAT   "table" or "json"
 *
 * The report is written at exit. The child of a fork has regions and a file of its own. */

/* Begins a region within those that this thread has open. The name is copied at its first use. */
PMUON_FAST void pmuon_region_begin(const char *name);
/* Ends this thread's innermost region of this name. It gives PMUON_ERR_ORDER, and the report has a
 * note, if there is none, or if others were open inside it. Those end with it. */
PMUON_FAST int pmuon_region_end(const char *name);

/* The same pair with a token in place of the second name. It is 0 if nothing was begun. */
PMUON_FAST uint64_t pmuon_region_enter(const char *name);
PMUON_FAST void pmuon_region_leave(uint64_t token);

/* The same for a name of `length` bytes, which needs no null at its end. */
PMUON_FAST uint64_t pmuon_region_enter_sized(const char *name, size_t length);
PMUON_FAST int pmuon_region_end_sized(const char *name, size_t length);

/* 1 if regions are measured, else 0. A program can ask before it builds a name. */
int pmuon_regions_enabled(void);

enum {
    PMUON_FORMAT_DEFAULT = 0, /* JSON for a file that ends in .json, and else a table */
    PMUON_FORMAT_TABLE = 1,
    PMUON_FORMAT_JSON = 2
};

/* The environment overrides each of these. */
typedef struct pmuon_region_options {
    size_t size;
    const char *events; /* null for the default ones */
    const char *output; /* null for standard error */
    uint32_t format;
    uint32_t is_quiet; /* 1 to write no report to standard error */
} pmuon_region_options;

/* What regions had measured at one moment. Any thread may use it, and so may a child. */
typedef struct pmuon_report pmuon_report;

/* Turns regions on, unless PMUON_REGIONS is "off". `options` may be null. */
int pmuon_regions_start(const pmuon_region_options *options);
/* Gives all that has been measured so far. */
int pmuon_regions_read(pmuon_report **report);
/* Writes the report and turns regions off, as exit does and _exit does not. `report` may be null. */
int pmuon_regions_finish(pmuon_report **report);

typedef struct pmuon_region_event {
    size_t size;
    const char *name; /* as it was written */
    const char *unit; /* of value * scale; "" for a plain number */
    double scale;
    const char *note; /* why it cannot be counted, or what it covers if not all of a region; or null */
    /* What one call adds to the region's own value, and to that of each region around it. It is not
     * subtracted. Both are negative if it could not be measured. */
    double overhead_inside;
    double overhead_total;
} pmuon_region_event;

typedef struct pmuon_region_row {
    size_t size;
    const char *name;
    uint32_t depth; /* 0 at the outside. Its parent is the nearest earlier row of one less */
    int32_t tid;    /* 0 for all threads; -1 for those that ended after the first thousand */
    uint64_t calls;
    uint64_t nested_calls;        /* of any region, while it was open */
    uint64_t open;                /* the threads on which it had not been ended */
    const pmuon_count *inclusive; /* for each event, all that happened while it was open */
    const pmuon_count *exclusive; /* the self values: what happened while it was the innermost */
} pmuon_region_row;

/* The numbers of events and of rows. The sums over all threads come first, then each thread's rows. */
int pmuon_report_events(const pmuon_report *report);
int pmuon_report_rows(const pmuon_report *report);
/* What these point to lasts until the report is closed. */
int pmuon_report_event(const pmuon_report *report, size_t event, pmuon_region_event *info);
int pmuon_report_row(const pmuon_report *report, size_t row, pmuon_region_row *info);
/* The sum of all regions with this name. */
int pmuon_report_total(const pmuon_report *report, const char *name, pmuon_region_row *info);
/* The whole report with its notes, or null. */
const char *pmuon_report_text(const pmuon_report *report, uint32_t format);
/* Null is ignored. */
void pmuon_report_close(pmuon_report *report);

#ifdef __GNUC__
/* For the code below alone, which makes no call once this is 0. */
extern int pmuon_regions_may_be_on;

static __inline__ long pmuon_inline_is_on(void)
{
    return __builtin_expect(__atomic_load_n(&pmuon_regions_may_be_on, __ATOMIC_RELAXED), 0);
}

/* The compiler knows that of a literal. */
static __inline__ size_t pmuon_inline_length(const char *name)
{
    return name ? __builtin_strlen(name) : 0;
}

static __inline__ uint64_t pmuon_inline_enter(const char *name)
{
    return pmuon_inline_is_on() ? pmuon_region_enter_sized(name, pmuon_inline_length(name)) : 0;
}

static __inline__ void pmuon_inline_leave(const uint64_t *token)
{
    if (__builtin_expect(*token != 0, 0))
        pmuon_region_leave(*token);
}

static __inline__ int pmuon_inline_end(const char *name)
{
    return pmuon_inline_is_on() ? pmuon_region_end_sized(name, pmuon_inline_length(name)) : 0;
}

#define pmuon_region_begin(name) ((void)pmuon_inline_enter(name))
#define pmuon_region_end(name) pmuon_inline_end(name)

#define PMUON_INLINE_PASTE(word, number) word##number
#define PMUON_INLINE_NAME(number) PMUON_INLINE_PASTE(pmuon_inline_scope_, number)

/* Measures the rest of the enclosing block, however it is left but for a longjmp. */
#define PMUON_REGION(name) \
    __attribute__((__cleanup__(pmuon_inline_leave), __unused__)) const uint64_t PMUON_INLINE_NAME(__COUNTER__) = \
        pmuon_inline_enter(name)
#endif

/* Encoding */

struct perf_event_attr;

/* Fills a zeroed attribute, of `attr_size` bytes, for each PMU that counts `event`, and returns how
 * many: more than one on hybrid CPUs and for repeated uncore units. With a `capacity` of 0 it only
 * says how many. `model` is null for this machine, or as for `pmuon encode --model`.
 * Nothing is opened, so an event without a modifier is encoded for every privilege level. */
int pmuon_encode(const char *event, const char *model, struct perf_event_attr *attrs, size_t attr_size,
                 size_t capacity);

#ifdef __cplusplus
}

#ifdef __GNUC__
extern "C++" {
namespace pmuon {

/* A region that ends with this object, on the same thread: `pmuon::region scope("solve");` */
class region {
public:
    explicit region(const char *name) noexcept : token_(pmuon_inline_enter(name)) {}
    /* For std::string. */
    template <class Text, class = decltype(static_cast<const Text *>(nullptr)->c_str())>
    explicit region(const Text &name) noexcept : region(name.c_str()) {}
    region(const region &) = delete;
    region &operator=(const region &) = delete;
    ~region() { pmuon_inline_leave(&token_); }

private:
    const uint64_t token_;
};

}
}

#undef PMUON_REGION
#define PMUON_REGION(name) const ::pmuon::region PMUON_INLINE_NAME(__COUNTER__)(name)
#endif
#endif

#undef PMUON_FAST

#endif

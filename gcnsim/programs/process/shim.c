// Stands in for libamdhip64. It passes each call on to gcnsim, and does as that commands until it
// is told what to return. channel.py has the other end. The exports are appended to this file.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef uint64_t word;
enum { WORDS = 14, FRAMES = 5, INVALID_VALUE = 1, NO_REPLACE = 0x100000 };
enum { RETURN, KEEP, READ, WRITE, PUT, MERGE, CALL, MAP, UNMAP, SPAWN, PRINT, FIND, LOCATE,
       GETENV };
enum { SERVE = -1, EXIT = -2, MANAGE = -3 }; // the requests that are not exports

typedef struct { int number, registrations; word words[WORDS], frames[FRAMES]; } Request;
typedef struct { word kind, a, b, c, d; } Command;
typedef struct { uint32_t x, y, z; } Dim3;

// Sanitizers intercept the C library's own functions, and would object to the reads that gcnsim
// makes past the end of a string.
static size_t transfer(int fd, long system_call, void *data, size_t size) {
    size_t done = 0;
    while (done < size) {
        int flags = system_call == SYS_sendto ? MSG_NOSIGNAL : 0;
        long moved = syscall(system_call, fd, (char *)data + done, size - done, flags, 0, 0);
        if (moved > 0)
            done += moved;
        else if (moved && errno == EFAULT)
            break;
        else if (!moved || errno != EINTR) {
            fputs("gcnsim: the program has lost its channel to the simulator\n", stderr);
            _exit(70);
        }
    }
    return done;
}

// Moves rows of the program's memory. Padding stands in for what is not mapped.
static word transfer_rows(int fd, long system_call, const Command *command) {
    word failed = 0;
    for (word row = 0; row < command->d; row++) {
        char *start = (char *)(command->a + row * command->c);
        size_t left = command->b - transfer(fd, system_call, start, command->b);
        for (failed |= left != 0; left;) {
            char padding[1024] = {0};
            left -= transfer(fd, system_call, padding, left < 1024 ? left : 1024);
        }
    }
    return failed;
}

// ---- Connections. A process has a door of its own, through which its threads send theirs. ----

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int door = -1, shared_memory = -1, *sockets, socket_count;
static __thread int own_socket = -1;
static pthread_key_t thread_end;

// Makes a pair of sockets, and sends one end away.
static int connect_through(int way) {
    int ends[2];
    char major = MAJOR;
    union { struct cmsghdr header; char room[CMSG_SPACE(sizeof(int))]; } control = {
        {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    struct iovec data = {&major, 1};
    struct msghdr message = {0, 0, &data, 1, &control, sizeof control, 0};
    long sent = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    memcpy(CMSG_DATA(&control.header), &ends[1], sizeof(int));
    while (!sent && (sent = sendmsg(way, &message, MSG_NOSIGNAL)) < 0 && errno == EINTR)
        sent = 0;
    if (sent < 0) {
        perror("gcnsim: the program cannot reach the simulator");
        _exit(70);
    }
    close(ends[1]);
    sockets = realloc(sockets, ++socket_count * sizeof *sockets);
    return sockets[socket_count - 1] = ends[0];
}

static int inherited_channel(void) {
    const char *setting = getenv("GCNSIM_CHANNEL");
    unsigned long inode;
    struct stat found;
    int fd;
    if (setting && sscanf(setting, "%d %lu %d", &fd, &inode, &shared_memory) == 3 &&
        !fstat(fd, &found) && found.st_ino == inode)
        return fd;
    fputs("gcnsim: this process has not inherited the channel to the simulator; "
          "start it with gcnsim exec, and leave its descriptors open\n", stderr);
    _exit(70);
}

static int new_connection(void) {
    pthread_mutex_lock(&lock);
    if (door < 0)
        door = connect_through(inherited_channel());
    int fd = connect_through(door);
    pthread_mutex_unlock(&lock);
    return fd;
}

static void disconnect(void *fd_plus_one) {
    int fd = (intptr_t)fd_plus_one - 1;
    pthread_mutex_lock(&lock);
    for (int n = 0; n < socket_count; n++)
        if (sockets[n] == fd)
            close(fd), sockets[n] = sockets[--socket_count];
    own_socket = -1;
    pthread_mutex_unlock(&lock);
}

static void before_fork(void) { pthread_mutex_lock(&lock); }
static void in_parent(void) { pthread_mutex_unlock(&lock); }
static void in_child(void) {
    while (socket_count)
        close(sockets[--socket_count]);
    door = own_socket = -1;
    pthread_setspecific(thread_end, 0);
    pthread_mutex_unlock(&lock);
}

// ---- Kernels and variables. A library registers thousands, so gcnsim asks for those in use. ----

typedef struct { uint32_t magic, version; const void *image; } Wrapper;
typedef struct { const void *image; } Binary;
typedef struct { const void *host; Binary *binary; const char *name; } Symbol;
static Symbol *symbols;
static uint32_t registrations;

static void add_symbol(Binary *binary, const void *host, const char *name) {
    pthread_mutex_lock(&lock);
    if (!(registrations & (registrations - 1)))
        symbols = realloc(symbols, 2 * (registrations + 1) * sizeof *symbols);
    symbols[registrations++] = (Symbol){host, binary, name};
    pthread_mutex_unlock(&lock);
}

// The newest wins, since a library may be loaded where an unloaded one was.
static void send_symbol(int fd, word host) {
    word found[3] = {0};
    pthread_mutex_lock(&lock);
    for (Symbol *each = symbols + registrations; each-- != symbols && !found[0];)
        if ((word)each->host == host)
            found[0] = (word)each->binary, found[1] = (word)each->binary->image,
            found[2] = (word)each->name;
    pthread_mutex_unlock(&lock);
    transfer(fd, SYS_sendto, found, sizeof found);
}

// ---- Calls. ----

static void *serve(void *);

static char *receive_text(int fd, word size) {
    char *text = calloc(size + 1, 1);
    transfer(fd, SYS_recvfrom, text, size);
    return text;
}

// Stores the bytes that a mask chooses, and leaves the others to the program's threads.
static void merge(int fd, volatile char *to, word size) {
    char *data = receive_text(fd, 2 * size);
    for (word n = 0; n < size; n++)
        if (data[size + n])
            to[n] = data[n];
    free(data);
}

static word map(word address, word size, word offset) {
    void *wanted = (void *)address, *found = mmap(wanted, size, PROT_READ | PROT_WRITE,
                                                  MAP_SHARED | NO_REPLACE, shared_memory, offset);
    if (found != wanted && found != MAP_FAILED)
        munmap(found, size);
    return found != wanted;
}

// Returns the address of one of this library's exports, or null.
static word locate(char *name) {
    Dl_info self;
    dladdr((void *)locate, &self);
    word found = (word)dlsym(dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD), name);
    free(name);
    return found;
}

static word setting_of(char *name) {
    word found = (word)getenv(name);
    free(name);
    return found;
}

static word spawn(void) {
    sigset_t all, before; // so that the program's signals go to its own threads
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failed = pthread_create(&thread, 0, serve, 0) || pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, 0);
    return failed;
}

static word converse(int fd, Request *request) {
    word put_failed = 0;
    request->registrations = registrations;
    transfer(fd, SYS_sendto, request, sizeof *request);
    for (;;) {
        Command command;
        word reply = 0;
        transfer(fd, SYS_recvfrom, &command, sizeof command);
        switch (command.kind) {
        case RETURN: return put_failed ? INVALID_VALUE : command.a;
        case PUT: put_failed |= transfer_rows(fd, SYS_recvfrom, &command); continue;
        case FIND: send_symbol(fd, command.a); continue;
        case KEEP: reply = (word)receive_text(fd, command.a); break;
        case LOCATE: reply = locate(receive_text(fd, command.a)); break;
        case GETENV: reply = setting_of(receive_text(fd, command.a)); break;
        case READ: reply = transfer_rows(fd, SYS_sendto, &command); break;
        case WRITE: reply = transfer_rows(fd, SYS_recvfrom, &command); break;
        case MERGE: merge(fd, (char *)command.a, command.b); break;
        case CALL: ((void (*)(word, word, word))command.a)(command.b, command.c, command.d); break;
        case MAP: reply = map(command.a, command.b, command.c); break;
        case UNMAP: munmap((void *)command.a, command.b); break;
        case SPAWN: reply = spawn(); break;
        case PRINT: {
            char *text = receive_text(fd, command.a);
            fwrite(text, 1, command.a, stdout), fflush(stdout), free(text);
        }
        }
        transfer(fd, SYS_sendto, &reply, sizeof reply);
    }
}

// A thread that runs callbacks, and reaches the program's memory for work that is asynchronous.
static void *serve(void *unused) {
    int fd = new_connection();
    converse(fd, &(Request){SERVE});
    disconnect((void *)(intptr_t)(fd + 1));
    return unused;
}

static __thread word launch_site[FRAMES];

// Notes the return addresses from an export on. Tail calls are off, so the count to skip is fixed.
static __attribute__((noinline)) void note_callers(word *frames, int skipped) {
    void *found[FRAMES + 3] = {0};
    backtrace(found, FRAMES + skipped);
    memcpy(frames, found + skipped, FRAMES * sizeof(word));
}

static __attribute__((noinline)) word forward(int number, const word *words) {
    int saved = errno, cancel_state;
    Request request = {number};
    memcpy(request.words, words, sizeof request.words);
    memcpy(request.frames, launch_site, sizeof launch_site);
    if (!request.frames[0])
        note_callers(request.frames, 3);
    launch_site[0] = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    if (own_socket < 0) {
        own_socket = new_connection();
        pthread_setspecific(thread_end, (void *)(intptr_t)(own_socket + 1));
    }
    word result = converse(own_socket, &request);
    pthread_setcancelstate(cancel_state, 0);
    errno = saved;
    return result;
}

__attribute__((constructor)) static void start(void) {
    pthread_key_create(&thread_end, disconnect);
    pthread_atfork(before_fork, in_parent, in_child);
}

__attribute__((destructor)) static void finish(void) {
    if (door >= 0)
        forward(EXIT, (word[WORDS]){0});
}

// ---- What the compiler's own code calls. ----

Binary *__hipRegisterFatBinary(const Wrapper *wrapper) {
    Binary *binary = malloc(sizeof *binary);
    binary->image = wrapper->image;
    return binary;
}

// A static destructor may still launch a kernel, so nothing is forgotten.
void __hipUnregisterFatBinary(Binary *binary) {}

void __hipRegisterFunction(Binary *binary, const void *host, char *unused, const char *name) {
    add_symbol(binary, host, name);
}

void __hipRegisterVar(Binary *binary, const void *host, char *unused, const char *name) {
    add_symbol(binary, host, name);
}

// Using a texture or a surface takes other calls, which are refused.
void __hipRegisterTexture(void) {}
void __hipRegisterSurface(void) {}

void __hipRegisterManagedVar(Binary *binary, void **pointer, void *value, const char *name,
                             size_t size) {
    word words[WORDS] = {(word)binary, (word)pointer, (word)value, (word)name, size};
    if (forward(MANAGE, words))
        abort();
}

typedef struct { Dim3 grid, block; size_t shared; void *stream; word site[FRAMES]; } Configuration;
enum { MOST_NESTED = 16 }; // the arguments of a launch may make launches of their own
static __thread Configuration configurations[MOST_NESTED];
static __thread unsigned depth;

int __hipPushCallConfiguration(Dim3 grid, Dim3 block, size_t shared, void *stream) {
    Configuration *top = &configurations[depth++ % MOST_NESTED];
    *top = (Configuration){grid, block, shared, stream};
    note_callers(top->site, 2);
    return 0;
}

int __hipPopCallConfiguration(Dim3 *grid, Dim3 *block, size_t *shared, void **stream) {
    const Configuration *top = &configurations[--depth % MOST_NESTED];
    *grid = top->grid, *block = top->block, *shared = top->shared, *stream = top->stream;
    memcpy(launch_site, top->site, sizeof launch_site);
    return 0;
}

// ---- What does not fit a call that passes and returns words. ----

typedef struct { int x, y, z, w, kind; } ChannelFormat;
ChannelFormat hipCreateChannelDesc(int x, int y, int z, int w, int kind) {
    return (ChannelFormat){x, y, z, w, kind};
}

typedef union { float value; uint32_t bits; } Float;

float __gnu_h2f_ieee(uint16_t half) {
    Float result = {.bits = (half & 0x7fffu) << 13};
    if ((half & 0x7c00) == 0x7c00)
        result.bits |= 0x7f800000;
    else if (half & 0x7c00)
        result.bits += (127 - 15) << 23;
    else
        result.value = (half & 0x3ff) * 0x1p-24f;
    result.bits |= (uint32_t)(half & 0x8000) << 16;
    return result.value;
}

uint16_t __gnu_f2h_ieee(float value) {
    uint32_t bits = (Float){value}.bits, sign = bits >> 16 & 0x8000, size = bits & 0x7fffffff;
    int exponent = (int)(size >> 23) - (127 - 15), shift = exponent > 0 ? 13 : 14 - exponent;
    if (exponent > 30)
        return sign | 0x7c00 | (size > 0x7f800000 ? 0x200 | (size >> 13 & 0x3ff) : 0);
    if (shift > 24)
        return sign;
    uint32_t wide = (exponent > 0 ? exponent << 23 : 0x800000) | (size & 0x7fffff);
    return sign | (wide + (1u << (shift - 1)) - 1 + (wide >> shift & 1)) >> shift; // to even
}

// ---- The exports. Six words come in registers, and the rest on the stack. ----

#define EXPORT(number, name)                                                                       \
    word name(word a, word b, word c, word d, word e, word f, word g, word h, word i, word j,      \
              word k, word l, word m, word n) {                                                    \
        return forward(number, (word[WORDS]){a, b, c, d, e, f, g, h, i, j, k, l, m, n});           \
    }

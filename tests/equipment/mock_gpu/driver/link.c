// Talks to the test over an inherited socket pair.
#include "mock.h"

#include <errno.h>
#include <pthread.h>
#include <sys/socket.h>

enum direction { SEND, RECEIVE };

static void transfer(enum direction direction, void *data, size_t size) {
    int link = number_setting("MOCK_GPU_LINK");
    while (size) {
        ssize_t moved = direction == SEND ? send(link, data, size, MSG_NOSIGNAL) : recv(link, data, size, 0);
        if (moved < 0 && errno == EINTR)
            continue;
        if (moved <= 0)
            fail(moved < 0 && errno == EFAULT ? "the GPU touched unmapped memory" : "the test has gone");
        data = (char *)data + moved;
        size -= moved;
    }
}

void report(struct message event) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    transfer(SEND, &event, sizeof event);
    for (;;) {
        struct message request;
        transfer(RECEIVE, &request, sizeof request);
        if (request.kind == DONE)
            break;
        transfer(request.kind == READ ? SEND : RECEIVE, (void *)request.address, request.size);
    }
    pthread_mutex_unlock(&lock);
}

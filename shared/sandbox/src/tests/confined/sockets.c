/* Makes the socket calls that a shell cannot. It prints why one failed. */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

static int must(long result) {
    if (result < 0) {
        perror("refused");
        exit(1);
    }
    return result;
}

static struct sockaddr_in changing;
static int shared;

/* Makes one call look like a Unix socket's at one moment, and a TCP socket's at the next. */
static void *swap(void *tcp) {
    int local = socket(AF_UNIX, SOCK_STREAM, 0);
    for (volatile sa_family_t *family = &changing.sin_family;;) {
        *family = AF_UNIX, dup2(local, shared);
        *family = AF_INET, dup2(*(int *)tcp, shared);
    }
}

int main(int count, char **words) {
    const char *verb = words[1], *where = words[2];
    struct sockaddr_un path = {.sun_family = AF_UNIX};
    struct sockaddr_in port = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *address = (struct sockaddr *)&port;
    socklen_t size = sizeof port;
    char text[128] = "";
    int on = 1;

    if (count < 3) return 2;
    if (!strcmp(verb, "make")) return must(socket(atoi(where), atoi(words[3]), 0)), 0;
    if (!strcmp(verb, "ring")) return must(syscall(SYS_io_uring_setup, atoi(where), text)), 0;

    port.sin_port = htons(atoi(where));
    if (strchr(where, '/')) {
        strncpy(path.sun_path, where, sizeof path.sun_path - 1);
        address = (struct sockaddr *)&path;
        size = sizeof path;
    }
    int own = must(socket(address->sa_family, SOCK_STREAM, 0));
    if (!strcmp(verb, "unbind")) {
        must(getsockopt(own, SOL_SOCKET, SO_BINDTODEVICE, text, &size));
        puts(text);
        fflush(stdout);
        must(setsockopt(own, SOL_SOCKET, SO_BINDTODEVICE, "", 0));
    } else if (!strcmp(verb, "fast")) {
        must(sendto(own, "x", 1, MSG_FASTOPEN, address, size));
    } else if (!strcmp(verb, "deferred")) {
        must(setsockopt(own, IPPROTO_TCP, TCP_FASTOPEN_CONNECT, &on, sizeof on));
        must(connect(own, address, size));
        must(write(own, "x", 1));
    } else if (!strcmp(verb, "swap")) {
        pthread_t thread;
        changing = port, shared = dup(own);
        pthread_create(&thread, NULL, swap, &own);
        for (int n = 0; n < 500; n++) connect(shared, (struct sockaddr *)&changing, size);
    } else if (!strcmp(verb, "call")) {
        must(connect(own, address, size));
        must(read(own, text, sizeof text - 1));
        puts(text);
    } else {
        setsockopt(own, SOL_SOCKET, SO_REUSEPORT, &on, sizeof on);
        must(bind(own, address, size));
        must(listen(own, 1));
        must(getsockname(own, address, &size));
        if (must(fork())) return printf("%d", ntohs(port.sin_port)), 0;
        must(write(must(accept(own, NULL, NULL)), words[3], strlen(words[3])));
    }
    return 0;
}

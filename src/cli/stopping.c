// A signal or --timeout asks the work to stop. Work that does not, because it is inside another
// library or a system call or simply never looks, is ended by a timer a moment later.
#include "cli.h"

#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#define GRACE_SECONDS 1.0
#define LONGEST_TIMER 1e8

// A signal handler has no other way to these.
static DndSession *volatile running;
static volatile sig_atomic_t caught_signal, reported_code;
static double time_limit;

static void start_timer(double seconds) {
    time_t whole = (time_t)seconds;
    struct timeval delay = {whole, (suseconds_t)((seconds - (double)whole) * 1e6)};
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = delay}, NULL);
}

static void say(const char *text) {
    if (write(STDERR_FILENO, text, strlen(text)) < 0)
        _exit(EXIT_NOT_DONE);
}

static _Noreturn void end_now(void) {
    const char *stage = running ? dnd_abandon(running) : "export";
    stopping_pass_signal_on();
    if (reported_code)
        _exit(reported_code);
    say(isatty(STDERR_FILENO) ? "\r\033[K" : "");
    say("dnd-emu: error in the ");
    say(stage);
    say(" stage: the time limit was reached\nhint: raise it with --timeout\n");
    _exit(EXIT_NOT_DONE);
}

// NOLINTBEGIN(bugprone-signal-handler): the library's two calls are made for handlers.
static void on_signal(int number) {
    if (number == SIGALRM || caught_signal)
        end_now();
    caught_signal = number;
    if (running)
        dnd_cancel(running);
    alarm((unsigned)GRACE_SECONDS);
}
// NOLINTEND(bugprone-signal-handler)

void stopping_begin(DndSession *session, double timeout) {
    static const int ENDING[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_NODEFER}, before;
    running = session;
    for (size_t i = 0; i < sizeof ENDING / sizeof *ENDING; i++)
        if (sigaction(ENDING[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(ENDING[i], &action, NULL);
    sigaction(SIGALRM, &action, NULL);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    time_limit = timeout < LONGEST_TIMER ? timeout : 0;
    if (time_limit > 0)
        start_timer(time_limit + GRACE_SECONDS);
}

// The report of a time limit gets a moment of its own.
void stopping_wind_down(int code) {
    struct itimerval left;
    reported_code = code;
    if (time_limit > 0 && !caught_signal && getitimer(ITIMER_REAL, &left) == 0)
        start_timer((double)left.it_value.tv_sec + 2 * GRACE_SECONDS);
}

bool stopping_was_signalled(void) {
    return caught_signal;
}

void stopping_forget_session(void) {
    if (!caught_signal)
        start_timer(0);
    if (running)
        dnd_abandon(running);
    running = NULL;
}

// So that a shell sees the interruption, and stops a loop or a script.
void stopping_pass_signal_on(void) {
    if (!caught_signal)
        return;
    signal(caught_signal, SIG_DFL);
    raise(caught_signal);
}

/* Runs a Metal kernel that clang compiled for the host, with a thread for each member of a group.
   Usage: driver GRID_X GRID_Y GRID_Z GROUP_X GROUP_Y GROUP_Z FILE...
   Each file is one buffer, and is changed in place. */

#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* `positions` is in the order of simulator.ml's attributes. */
void run_thread(const uint64_t *buffers, const unsigned *positions);

static unsigned grid[3], group[3], groups[3], members;
static uint64_t buffers[31];

void wait_for_group(void) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static pthread_cond_t all_here = PTHREAD_COND_INITIALIZER;
  static unsigned waiting, round;
  pthread_mutex_lock(&lock);
  unsigned own = round;
  if (++waiting == members) {
    waiting = 0;
    round++;
    pthread_cond_broadcast(&all_here);
  }
  while (round == own) pthread_cond_wait(&all_here, &lock);
  pthread_mutex_unlock(&lock);
}

static unsigned along(unsigned number, const unsigned *sizes, int axis) {
  for (int k = 0; k < axis; k++) number /= sizes[k];
  return number % sizes[axis];
}

/* Groups take turns, since threadgroup memory is one static variable. */
static void *run_member(void *number) {
  for (unsigned g = 0; g < groups[0] * groups[1] * groups[2]; g++) {
    unsigned positions[6][3], is_in_grid = 1;
    for (int axis = 0; axis < 3; axis++) {
      unsigned local = along((uintptr_t)number, group, axis), own = along(g, groups, axis);
      unsigned all[6] = {own * group[axis] + local, local, own, group[axis], grid[axis], groups[axis]};
      for (int k = 0; k < 6; k++) positions[k][axis] = all[k];
      is_in_grid &= all[0] < grid[axis];
    }
    if (is_in_grid) run_thread(buffers, positions[0]);
    wait_for_group();
  }
  return NULL;
}

int main(int count, char **arguments) {
  alarm(60);
  for (int axis = 0; axis < 3; axis++) {
    grid[axis] = atoi(arguments[1 + axis]);
    group[axis] = atoi(arguments[4 + axis]);
    groups[axis] = (grid[axis] + group[axis] - 1) / group[axis];
  }
  for (int k = 7; k < count; k++) {
    int file = open(arguments[k], O_RDWR);
    void *bytes = mmap(NULL, lseek(file, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (bytes == MAP_FAILED) return perror(arguments[k]), 1;
    buffers[k - 7] = (uintptr_t)bytes;
  }
  pthread_t threads[1024];
  members = group[0] * group[1] * group[2];
  for (uintptr_t k = 0; k < members; k++)
    if (pthread_create(&threads[k], NULL, run_member, (void *)k) != 0) return 1;
  for (unsigned k = 0; k < members; k++) pthread_join(threads[k], NULL);
  return 0;
}

#include "attach/sandbox.h"

#include <linux/seccomp.h>

#include <catch2/catch.hpp>

TEST_CASE("a filter's verdict on a call covers every value of its arguments") {
  const sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, 100, 4, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 41, 0, 2),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 40, 2, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | 1),
  };
  using Actions = std::set<uint32_t>;
  CHECK(stratrace::attach::possible_actions(filter, 1) == Actions{SECCOMP_RET_ALLOW});
  CHECK(stratrace::attach::possible_actions(filter, 41) == Actions{SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO});
  CHECK(stratrace::attach::possible_actions(filter, 200) == Actions{SECCOMP_RET_TRAP});
}

/* A USDT probe site in C or C++. Every name here is Stratrace's own, so <sys/sdt.h> may be included too. */
#ifndef STRATRACE_USDT_SITE
/* clang-format off */

/* Tracers count themselves in here. Each object file brings a copy, and the linker keeps one. */
#define STRATRACE_USDT_SEMAPHORE(symbol)                              \
  ".ifndef " symbol "\n"                                              \
  ".pushsection .probes,\"awG\",@progbits," symbol ",comdat\n"        \
  ".weak " symbol "\n.hidden " symbol "\n.type " symbol ",@object\n"  \
  ".balign 2\n" symbol ": .zero 2\n.size " symbol ",2\n"              \
  ".popsection\n.endif\n"

#define STRATRACE_USDT_NOTE(section, owner, type, contents)           \
  ".pushsection " section ",\"?\",\"note\"\n.balign 4\n"              \
  ".4byte 882f-881f, 884f-883f, " type "\n"                           \
  "881: .asciz \"" owner "\"\n882: .balign 4\n"                       \
  "883: " contents "\n884: .balign 4\n.popsection\n"

/* Says which arguments are strings, which the standard note does not. */
#define STRATRACE_USDT_TYPES(provider, name, types)                   \
  STRATRACE_USDT_NOTE(".note.stratrace", "stratrace", "1", ".asciz \"" provider "\",\"" name "\",\"" types "\"")

/* The usual one-byte nop, and then a five-byte one that leaves room for a jump. */
#define STRATRACE_USDT_SITE(provider, name, operands)                 \
  "880: .byte 0x90, 0x0f, 0x1f, 0x44, 0, 0\n"                         \
  STRATRACE_USDT_SEMAPHORE(provider "_" name "_semaphore")            \
  STRATRACE_USDT_NOTE(".note.stapsdt", "stapsdt", "3",                \
    ".8byte 880b, _.stapsdt.base, " provider "_" name "_semaphore\n"  \
    ".asciz \"" provider "\",\"" name "\",\"" operands "\"")          \
  ".ifndef _.stapsdt.base\n"                                          \
  ".pushsection .stapsdt.base,\"aG\",@progbits,.stapsdt.base,comdat\n" \
  ".weak _.stapsdt.base\n.hidden _.stapsdt.base\n"                    \
  "_.stapsdt.base: .zero 1\n.size _.stapsdt.base,1\n"                 \
  ".popsection\n.endif\n"

#define STRATRACE_USDT_ENABLED(provider, name)                        \
  __builtin_expect(__extension__({                                    \
    unsigned stratrace_listeners;                                     \
    __asm__ __volatile__(STRATRACE_USDT_SEMAPHORE(provider "_" name "_semaphore") \
      "movzwl " provider "_" name "_semaphore(%%rip), %0" : "=r"(stratrace_listeners)); \
    stratrace_listeners != 0;                                         \
  }), 0)

/* clang-format on */
#endif

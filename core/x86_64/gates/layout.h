/* The numbers that gates.S shares with C++. gates.h asserts that they are right. */
#pragma once

#define WRITER_EPOCH 0
#define WRITER_HEAD 8
#define WRITER_LIMIT 16
#define WRITER_MASK 24
#define WRITER_RING 32

#define STUB_COUNT 65536
#define STUB_SIZE 16
#define STUB_HASH_FACTOR 0x9e3779b1
#define STUB_HASH_SHIFT 15

#define NATIVE_RETURN_HEADER 0x25
#define USDT_HOOK 0x80
#define RESTART_SIGNATURE 0x53053053

"""The D language, through scripts that need no target. Each expected output follows from the Dynamic Tracing Guide."""

import re
import subprocess
import time

import pytest


@pytest.fixture
def d(stratrace, tmp_path):
    def run(script, *arguments):
        (tmp_path / "t.d").write_bytes(script if isinstance(script, bytes) else script.encode())
        return subprocess.run([stratrace, "-s", "t.d", *arguments], cwd=tmp_path, capture_output=True, text=True,
                              errors="replace", timeout=60, env={"PATH": "/usr/bin:/bin", "TZ": "UTC"})
    return run


@pytest.fixture
def quiet(d):
    """What a script prints with -q. A bare list of statements is put in a BEGIN clause."""
    def run(script, *arguments):
        result = d((script if "BEGIN" in script else f"BEGIN {{ {script}; }}") + "\nBEGIN { exit(0); }", "-q", *arguments)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout
    return run


def table(text):
    return [tuple(part.strip() for part in line.rsplit(" => ", 1)) for line in text.strip().splitlines()]


EXPRESSIONS = table(r"""
1 + 2 * 3 - 8 / 4 % 3 => 5
-7 / 2 => -3
-7 % 2 => -1
010 + 0x10 + 'a' + '\n' + '\101' + '\x01' => 197
1 << 4 | 3 & 6 ^ 1 => 19
-16 >> 2 => -4
0xfffffff0 >> 2 => 1073741820
~0 => -1
!5 + !0 => 1
(1 ^^ 1) + (1 ^^ 0) * 2 + (0 || 3) * 4 + (3 && 0) * 8 => 6
-1 < 0 => 1
-1 < 0U => 0
-1L < 0U => 1
-1 < 0UL => 0
0U - 1 => 4294967295
0UL - 1 => 18446744073709551615
-1 / 2U => 2147483647
(char)200 => -56
(unsigned char)-1 + 1 => 256
(short)0x18000 => -32768
(uint16_t)-1 => 65535
(int)0x100000001 => 1
(uint64_t)-1 / 2 => 9223372036854775807
5 * 1000000000 > 4000000000 => 1
0 ? 1 : 2 ? 3 : 4 => 3
(1, 2) => 2
sizeof (char) + sizeof (short) + sizeof (int) + sizeof (long) + sizeof (long long) => 23
sizeof 1 + sizeof 1L + sizeof (char *) + sizeof (int [3]) => 32
sizeof ((char)1 + (char)1) => 4
sizeof "abc" => 4
sizeof (string) => 256
"abc" < "abd" && "b" > "abc" && "a" == "a" && "a" != "" && "a" <= "a" && "a" >= "a" => 1
"abc"[1] => 98
ENOENT + SIGKILL + NULL => 11
strlen("") + strlen("ab" "c") => 3
index("foobarbaz", "ba") * 10 + index("foobarbaz", "ba", 4) => 36
index("foo", "x") => -1
rindex("foobarbaz", "ba") * 10 + rindex("foobarbaz", "ba", 5) => 63
strstr("abc", "x") == NULL && strchr("abc", 'x') == NULL => 1
strtoll("-42") + strtoll("ff", 16) => 213
htons(1) + ntohl(0x01000000) + ntohll(htonll(7)) => 264
progenyof(pid) + progenyof(ppid) => 2
rand() >= 0 => 1
""")


@pytest.mark.parametrize("folded", [True, False], ids=["by the compiler", "by the machine"])
def test_integer_expressions(quiet, folded):
    def at_run_time(text):
        return re.sub(r"""(?<![\w\\'"\[-])(-?(0x\w+|\d\w*))""", r"(pid ? \1 : \1)", text)
    lines = "".join(f'printf("%d\\n", {text if folded else at_run_time(text)});' for text, _ in EXPRESSIONS)
    assert list(zip((text for text, _ in EXPRESSIONS), quiet(lines).split())) == EXPRESSIONS


STRINGS = table(r"""
strjoin("foo", "bar") => foobar
substr("coconut", 2) => conut
substr("coconut", -3) => nut
substr("coconut", 2, 3) => con
substr("coconut", 2, -2) => con
substr("coconut", -9, 4) => co
strjoin(substr("coconut", 9), "|") => |
strchr("a/b/c", '/') => /b/c
strrchr("a/b/c", '/') => /c
strstr("haystack", "st") => stack
basename("/usr/lib/") => lib
basename("//") => /
basename("") => .
dirname("/usr/lib/") => /usr
dirname("/usr") => /
dirname("usr") => .
cleanpath("/a/./b//../c") => /a/c
cleanpath("a/../../b") => ../b
lltostr(-12) => -12
lltostr(255, 16) => 0xff
lltostr(8, 8) => 010
toupper("aZ9") => AZ9
tolower("aZ9") => az9
strtok(",a,b;c", ",;") => a
1 ? "yes" : "no" => yes
stringof "text" => text
(string)(char *)"text" => text
probeprov => dtrace
strjoin(probemod, strjoin(probefunc, probename)) => BEGIN
execname => stratrace
curpsinfo->pr_fname => stratrace
""")


def test_string_expressions(quiet):
    lines = "".join(f'printf("%s\\n", {text});' for text, _ in STRINGS)
    assert list(zip((text for text, _ in STRINGS), quiet(lines).splitlines())) == STRINGS


FORMATS = table(r"""
"%5d|%-5d|%05d|%+d|% d|%.3d", 42, 42, 42, 42, 42, 42 => |   42|42   |00042|+42| 42|042|
"%i|%u|%u|%ld|%lld|%hd", -1, -1, -1L, 1L << 40, -1LL, (short)7 => |-1|4294967295|18446744073709551615|1099511627776|-1|7|
"%x|%X|%#x|%o|%#o|%x|%x", 255, 255, 255, 8, 8, -1, (char)-1 => |ff|FF|0xff|10|010|ffffffff|ff|
"%p|%?x|%a|%A", (void *)0xabc, 1, 0x10, 0x20 => |abc|               1|0x10|0x20|
"%s|%6s|%-6s|%.2s", "abc", "abc", "abc", "abc" => |abc|   abc|abc   |ab|
"%*d|%-*d|%*d|%.*s", 3, 1, 3, 1, -3, 1, 1, "abc" => |  1|1  |1  |a|
"%c|%3c|%C|%C|%wc", 'a', 'b', '\n', 1, 0xe9 => |a|  b|\n|\001|é|
"%S", "a\tb\n\"\\\200" => |a\tb\n\"\\\200|
"%'d|100%%", -1234567 => |-1,234,567|100%|
"%Y|%T", 86400L * 1000000000, 0 => |1970 Jan  2 00:00:00|Thu, 01 Jan 1970 00:00:00 UTC|
"%f|%.1e|%E|%g|%G", *p, *p, *p, *p, *p => |1.500000|1.5e+00|1.500000E+00|1.5|1.5|
"%d", 2147483647 + 1 => |-2147483648|
""")


def test_printf_conversions(quiet):
    script = "p = (double *)alloca(8); *(uint64_t *)p = 0x3ff8000000000000;"
    script += "".join(f'printf("|"); printf({text}); printf("|\\n");' for text, _ in FORMATS)
    assert list(zip((text for text, _ in FORMATS), quiet(script).splitlines())) == FORMATS


PROGRAMS = {
    "assignment operators": ("x = 7; x += 3; x -= 1; x *= 4; x /= 2; x %= 11; x <<= 3; x >>= 1; x |= 3; x &= 14; x ^= 1;"
                             "trace(x)", "15"),
    "increments": ('x = 1; printf("%d %d %d %d %d", x++, ++x, x--, --x, x); n++; trace(sizeof n)', "1 3 3 1 18"),
    "short circuits": ("x = 0; y = x && x++; y = !x || x++; y = x ? x++ : 5; trace(x)", "0"),
    "the first assignment gives the type": ("x = 0; x = 0x100000002; c = (char)0; c += 200; trace(x); trace(c < 0)", "21"),
    "declared variables": ("uint8_t b; self short s; this unsigned u; BEGIN { b = 257; self->s = 65535; this->u = -1;"
                           'printf("%d %d %d", b, self->s, this->u); }', "1 -1 4294967295"),
    "three scopes": ('x = 1; self->x = 2; this->x = 3; printf("%d%d%d", x, self->x, this->x)', "123"),
    "clause-locals last for a probe": ("BEGIN { this->n = 4; } BEGIN /this->n == 4/ { trace(this->n); }", "4"),
    "clause-locals start at zero": ('BEGIN { this->n = 4; this->s = "s"; } END { printf("%d[%s]", this->n, this->s); }',
                                    "0[]"),
    "a ring keeps the last lines": ('#pragma D option bufpolicy=ring\n#pragma D option bufsize=5\n'
                                    'BEGIN { printf("1\\n2\\n3\\n4\\n"); }',
                                    "3\n4\n"),
    "unset variables are zero": ('self int n; self string s; int a[int]; BEGIN { printf("%d[%s]%d", self->n, '
                                 'self->s, a[9]); }',
                                 "0[]0"),
    "associative arrays": ('a["x", 1] = 5; a["x", 2] = 6; a["x", 1]++; a["y", 1] += 2; a["x", 2] = 0;'
                           'printf("%d %d %d", a["x", 1], a["x", 2], a["y", 1])', "6 0 2"),
    "thread-local arrays": ('self->a[1] = "one"; self->a[2] = "two"; self->a[1] = 0; '
                            'printf("%s|%s", self->a[1], self->a[2])',
                            "|two"),
    "strings are copied": ('a = "x"; b = a; a = "y"; trace(b); a = NULL; trace(a == NULL)', "x1"),
    "strsize": ('#pragma D option strsize=4\nBEGIN { s = "abcdef"; printf("%s %s", s, strjoin("ab", "cd")); }', "abc abc"),
    "strtok goes on": ('printf("%s ", strtok("a,,b", ",")); printf("%s ", strtok(NULL, ",")); '
                       'trace(strtok(NULL, ",") == NULL)',
                       "a b 1"),
    "a variable may be used above its assignment": ("END { trace(late); } BEGIN { late = 3; }", "3"),
    "predicates": ("BEGIN /0/ { trace(1); } BEGIN /8 / 4 == 2/ { trace(2); } BEGIN /(4 / 2)/ /* why */ { trace(3) }", "23"),
    "if": ("x = 2; if (x == 1) { trace(1); } else if (x == 2) { if (0) trace(9); else trace(2); } else { trace(3); }", "2"),
    "?: may choose an action": ('on = 1; on ? printf("a") : 1; !on ? printf("b") : on ? s = "c" : 1; trace(s); 2 + 2', "ac"),
    "options that are off may be unsupported": ('inline int OPT = 0; BEGIN /!(OPT && curthread)/ '
                                                '{ OPT ? trace(cwd) : trace(1); }', "1"),
    "descriptions in lists and globs": ("dtrace:::BEGIN, :::END { trace(probename); } dtr*:::BEG?[M-O] { trace(1); }",
                                        "BEGIN1END"),
    "inline": ('inline int TWO = 1 + 1; inline string WHO = probename; inline int twice[int n] = TWO * n;'
               'BEGIN { printf("%d %s %d", TWO, WHO, twice[4]); }', "2 BEGIN 8"),
    "enum": ("enum colour { RED, GREEN = 5, BLUE, }; enum colour c; BEGIN { c = BLUE; trace(RED); trace(c); }", "06"),
    "typedef": ("typedef unsigned char byte, *bytes; typedef long size_t2; byte b; BEGIN { b = -1; trace(b); "
                "trace(sizeof (bytes)); }",
                "2558"),
    "struct layout": ("struct s { char c; int i; char d[3]; long l; union { short h; long w; } u; };"
                      'BEGIN { printf("%d %d %d", sizeof (struct s), offsetof(struct s, i), offsetof(struct s, l)); }',
                      "32 4 16"),
    "struct variables": ('struct s { int n; string who; char tag[4]; }; struct s one, many[string]; self struct s mine;'
                         'BEGIN { one.n = 1; one.who = "me"; one.tag = "abcdef"; many["k"] = one; many["k"].n++; '
                         'self->mine = many["k"];'
                         'printf("%d %d %s %s %d", one.n, self->mine.n, self->mine.who, self->mine.tag, many["no"].n); }',
                         "1 2 me abcd 0"),
    "unions and bit-fields": ("union u { uint32_t all; struct { int low : 4; unsigned next : 8; } part; }; union u v;"
                              'BEGIN { v.all = 0xabf; v.part.next++; printf("%d %x", v.part.low, v.all); }', "-1 acf"),
    "scalar arrays": ("int a[2][3]; BEGIN { i = 1; a[i][2] = 7; a[0][0] = 1; trace(a[1][i + 1] + **a); }", "8"),
    "pointers": ('p = (int *)alloca(12); p[0] = 1; *(p + 2) = 3; q = &p[2]; printf("%d %d %d", *q, q - p, *--q)', "3 2 0"),
    "pointers to structs": ('struct s { int n; char name[8]; }; BEGIN { this->p = (struct s *)alloca(sizeof (struct s));'
                            'this->p->n = 4; bcopy("abc", this->p->name, 4); printf("%d %s", (*this->p).n, '
                            'this->p->name); }', "4 abc"),
    "addresses as text": ("p = (ipaddr_t *)alloca(4); *p = htonl(0x7f000001); trace(inet_ntoa(p)); "
                          "trace(inet_ntop(AF_INET, p))",
                          "127.0.0.1127.0.0.1"),
    "comments": ("// one\nBEGIN /* two\n */ { trace(/* three */ 1); // four\n }", "1"),
    "exit skips later clauses, but not END": ("BEGIN { exit(0); trace(1); } BEGIN { trace(2); } END { trace(3); }", "13"),
    "speculations": ('#pragma D option nspec=2\nBEGIN { a = speculation(); b = speculation(); }'
                     'BEGIN { speculate(a); printf("kept"); } BEGIN { speculate(b); printf("dropped"); } '
                     'BEGIN { printf("first "); }'
                     "BEGIN { discard(b); } BEGIN { commit(a); } BEGIN { commit(b); } BEGIN { trace(speculation()); }",
                     "first kept1"),
    "provider definitions are passed over": ("provider db { probe query__start(char *, Oid) : (int); };\n"
                                             "#pragma D attributes Evolving/Evolving/ISA provider db provider\n"
                                             "BEGIN { trace(1); }", "1"),
    "values": ('@c = count(); @c = count(); @s = sum(5); @s = sum(-2); @lo = min(4); @lo = min(7); @hi = max(-4); '
               '@hi = max(-7);'
               '@a = avg(1); @a = avg(4); printa("%@d %@d %@d %@d %@d", @c, @s, @lo, @hi, @a)', "2 3 4 -4 2"),
    "stddev": ("".join(f"@ = stddev({n}000000000);" for n in "24445579") + 'printa("%@d", @)', "2000000000"),
    "rows are sorted by value, then key": ('@["b"] = sum(2); @["c"] = sum(1); @["a"] = sum(2); printa("%s%@d ", @)',
                                           "c1 a2 b2 "),
    "printa joins aggregations": ('@a["x", 1] = sum(5); @a["y", 2] = sum(1); @b["x", 1] = count(); '
                                  'printa("%s %d %@3d %@x;", @a, @b)',
                                  "y 2   1 0;x 1   5 1;"),
    "printa may leave keys out": ('@["x", 1] = count(); printa("%@d %s %@d", @)', "1 x 1"),
    "clear keeps the keys": ('@["k"] = min(3); clear(@); printa("%s%@d ", @); @["k"] = min(8); printa("%s%@d", @)', "k0 k8"),
    "trunc": ("".join(f"@a[{n}] = sum({n}); @b[{n}] = sum({n}); @c[{n}] = sum({n});" for n in range(4)) +
              'trunc(@a, 2); trunc(@b, -1); trunc(@c); printa("a%d", @a); printa("b%d", @b); printa("c%d", @c)', "a2a3b0"),
    "normalize": ('@ = sum(100); normalize(@, 7); printa("%@d ", @); denormalize(@); printa("%@d", @)', "14 100"),
    "setopt": ('@[1] = sum(1); @[2] = sum(2); setopt("aggsortrev"); printa("%d", @); setopt("aggsortrev", "false"); '
               'printa("%d", @)',
               "2112"),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(quiet, name):
    script, expected = PROGRAMS[name]
    assert quiet(script) == expected + "\n"


@pytest.mark.parametrize("options, order", [("", "bca"), ("aggsortrev", "acb"), ("aggsortkey", "abc"),
                                            ("aggsortpos=1", "acb"),
                                            ("aggsortkey aggsortrev", "cba"), ("aggsortkey aggsortkeypos=1", "cab")])
def test_sort_options(quiet, options, order):
    rows = "".join(f'@x["{name}", {key}] = sum({x}); @y["{name}", {key}] = sum({-x});'
                   for name, key, x in [("a", 2, 9), ("b", 3, 1), ("c", 1, 5)])
    assert quiet(rows + 'printa("%s", @x, @y)', *(f"-x{option}" for option in options.split())) == order + "\n"


def test_aggregations_that_were_not_printed_are_at_exit(quiet):
    assert quiet('@first["name", 7, 8L] = count(); @ = sum(5); @shown = count(); printa(@shown)') == (
        f"\n {1:16}\n\n  {'name':50} {7:8} {8:16} {1:16}\n {5:16}\n")


def distribution(*rows):
    lines = ["", "           value  ------------- Distribution ------------- count    "]
    return "\n".join(lines + [f"{value:>16} |{'@' * bar:40} {count:<9}" for value, bar, count in rows]) + "\n\n"


def test_quantize(quiet):
    assert quiet('@["key"] = quantize(-3); @["key"] = quantize(1, 2); '
                 '@["key"] = quantize(7)') == f"\n  {'key':50}" + distribution(
        (-4, 0, 0), (-2, 10, 1), (-1, 0, 0), (0, 0, 0), (1, 20, 2), (2, 0, 0), (4, 10, 1), (8, 0, 0))


def test_lquantize(quiet):
    assert quiet("".join(f"@ = lquantize({n}, 0, 30, 10);" for n in (-1, 10, 19, 30))) == "\n" + distribution(
        ("< 0", 10, 1), (0, 0, 0), (10, 20, 2), (20, 0, 0), (">= 30", 10, 1))


def test_llquantize(quiet):
    assert quiet("".join(f"@ = llquantize({n}, 2, 1, 3, 4);" for n in (1, 3, 13, 16))) == "\n" + distribution(
        ("< 2", 10, 1), (2, 0, 0), (3, 10, 1), (4, 0, 0), (6, 0, 0), (8, 0, 0), (12, 10, 1), (">= 16", 10, 1))


def test_negative_counts_grow_to_the_left(quiet):
    assert f"{1:>16} {'@' * 5:>20}|{'':20} {-1:<9}\n{2:>16} {'':20}|{'@' * 15:20} {3:<9}\n" in quiet("@ = quantize(1, -1); "
                                                                                                     "@ = quantize(2, 3)")


def test_default_layout_and_exit_status(d):
    result = d('BEGIN { trace(1); trace(2L); trace("s"); printf("!"); } BEGIN { x = 1; @ = count(); } BEGIN {} '
               'BEGIN { exit(3); } END')
    assert (result.returncode, result.stderr) == (3, "stratrace: script 't.d' matched 5 probes\n")
    assert re.sub(r"(?m)^ *\d+ (?= +\d+ +:)", "  0 ", result.stdout).splitlines() == [
        "CPU     ID                    FUNCTION:NAME",
        f"  0      1                           :BEGIN         1                2  {'s':33}!",
        "  0      1                           :BEGIN ",
        "  0      1                           :BEGIN ",
        "  0      2                             :END ",
        "",
        "                1"]


def test_tracemem(quiet):
    assert quiet('tracemem("ABC", 4)').splitlines()[1:3] == [
        "             0  1  2  3  4  5  6  7  8  9  a  b  c  d  e  f  0123456789abcdef",
        f"         0: {'41 42 43 00':47}  ABC."]


def test_ticks_keep_time(d):
    result = d('BEGIN { t = timestamp; } tick-2ms { printf("%d ", (timestamp - t) / 1000000); } tick-200hz { printf("| "); }'
               'tick-9msec { printf("%d", walltimestamp / 1000000000); exit(0); }', "-q")
    *ticks, now = result.stdout.split()
    assert ticks == ["2", "4", "|", "6", "8"] and abs(int(now) - time.time()) < 3600


@pytest.mark.parametrize("statement, message, code, value", [
    ("trace(1 / zero)", "divide-by-zero", 4, 0),
    ("trace(1 % zero)", "divide-by-zero", 4, 0),
    ("trace(*(int *)(zero + 16))", r"invalid address \(0x10\)", 1, 16),
    ("trace(copyinstr(0))", r"invalid address \(0x0\)", 1, 0),
    ("p = alloca(1 << 30)", "out of scratch space", 5, 0),
    ("trace(few[zero + 2])", "illegal operation", 3, 2),
])
def test_a_fault_drops_its_clause_fires_error_and_tracing_goes_on(d, statement, message, code, value):
    result = d(f'int zero, few[2]; BEGIN {{ printf("lost"); {statement}; }} BEGIN {{ printf("on"); exit(0); }}'
               'ERROR { printf("%d %d %d %d ", arg1, arg2, arg4, arg5); }', "-q")
    assert (result.returncode, result.stdout) == (0, f"1 2 {code} {value} on\n")
    assert re.fullmatch(rf"stratrace: error on enabled probe ID 1 \(ID 1: dtrace:::BEGIN\): {message} "
                        rf"in action #2 at DIF offset \d+\n",
                        result.stderr)


def test_scratch_memory_does_not_outlast_its_probe(d):
    result = d("BEGIN { p = (int *)alloca(4); exit(0); } END { q = (int *)alloca(4); *q = 5; trace(*p); }", "-q")
    assert result.stdout == "\n" and "invalid address" in result.stderr


def test_a_fault_in_a_predicate_or_in_error_itself(d):
    result = d("int z; BEGIN /1 / z/ {} ERROR { trace(1 / z); } BEGIN { exit(0); }", "-q")
    assert re.findall(r":::(\w+)\): divide-by-zero in (\w+)", result.stderr) == [("BEGIN", "predicate"), ("ERROR", "action")]


def test_what_does_not_fit_is_a_counted_drop(d):
    result = d("BEGIN { a[1] = 1; a[2] = 2; a[1] = 0; a[3] = 3; @[1] = count(); @[2] = count(); @[3] = count();"
               's = speculation(); t = speculation(); printf("%d %d %d", a[2], a[3], t); printa("", @); }'
               'BEGIN { speculate(s); printf("too long"); } BEGIN { exit(0); }', "-q", "-xdynvarsize=200", "-xaggsize=200",
               "-xspecsize=4")
    assert result.stdout == "0 3 0\n"
    assert re.findall(r"stratrace: (\d [a-z ]+[a-z])", result.stderr) == [
        "1 failed speculation", "1 speculative drop", "1 dynamic variable drop", "2 aggregation drops"]


ERRORS = table(r"""
BEGIN { trace(1) trace(2) } => D_SYNTAX
BEGIN { while (1) {} } => D_SYNTAX
BEGIN { /* => D_SYNTAX
BEGIN { trace("a); } => D_STR_NL
BEGIN { trace(08); } => D_INT_DIGIT
BEGIN { trace(99999999999999999999); } => D_INT_OFLOW
BEGIN { trace(1.5); } => D_FLOAT
BEGIN { trace(x); } => D_IDENT_UNDEF
BEGIN { trace(self->x); } => D_IDENT_UNDEF
BEGIN { nosuch(); } => D_FUNC_UNDEF
BEGIN { x = 1; x = "s"; } => D_OP_INCOMPAT
BEGIN { trace("a" == 1); } => D_OP_INCOMPAT
BEGIN { trace("a" * 2); } => D_OP_INT
BEGIN { pid = 1; } => D_OP_LVAL
BEGIN { x = trace(1); } => D_OP_ACT
BEGIN { trace(1 / 0); } => D_DIV_ZERO
BEGIN { a[1] = 1; a["s"] = 1; } => D_PROTO_ARG
BEGIN { a[1] = 1; a[1, 2] = 1; } => D_PROTO_LEN
BEGIN { trace(strlen()); } => D_PROTO_LEN
BEGIN { printf("%d"); } => D_PRINTF_ARG_PROTO
BEGIN { printf("", 1); } => D_PRINTF_ARG_EXTRA
BEGIN { printf("%s", 1); } => D_PRINTF_ARG_TYPE
BEGIN { printf("%n", 1); } => D_PRINTF_CONV
BEGIN { printf("%@d", 1); } => D_PRINTF_AGG_CONV
BEGIN { printf(probename); } => D_PRINTF_ARG_FMT
BEGIN { @ = 1; } => D_AGG_FUNC
BEGIN { @ = count(); @ = sum(1); } => D_AGG_REDEF
BEGIN { @ = count(); trace(@); } => D_AGG_USE
BEGIN { printa(@none); } => D_AGG_UNDEF
BEGIN { @a[1] = count(); @b["s"] = count(); printa("", @a, @b); } => D_PRINTA_AGGPROTO
BEGIN { @ = lquantize(1, 5, 0); } => D_LQUANT_MISMATCH
BEGIN { @ = lquantize(1, pid, 9); } => D_AGG_CONST
BEGIN { @ = llquantize(1, 10, 0, 2, 15); } => D_LLQUANT_FACTOREVEN
BEGIN { trace(1); speculate(1); } => D_SPEC_DREC
BEGIN { speculate(1); @ = count(); } => D_AGG_SPEC
BEGIN { commit(1); trace(1); } => D_DREC_COMM
BEGIN { system("true"); } => D_DESTRUCTIVE
BEGIN { stop(); } => D_UNSUPPORTED
BEGIN { raise(9); } => D_UNSUPPORTED
BEGIN { copyout(0, 0, 0); } => D_UNSUPPORTED
BEGIN { trace(curthread); } => D_UNSUPPORTED
BEGIN { trace(`hz); } => D_UNSUPPORTED
translator int <int x> {}; => D_UNSUPPORTED
BEGIN { trace($1); } => D_MACRO_UNDEF
BEGIN { trace($target); } => D_NO_TARGET
syscall:::entry {} => D_NO_TARGET
pid$target::main:entry {} => D_NO_TARGET
syscall::nosuch:entry {} => D_PDESC_ZERO
nosuch:::entry {} => D_PDESC_ZERO
tick-1ns {} => D_PDESC_ZERO
a:b:c:d:e {} => D_PDESC_INVAL
int x; string x; => D_DECL_IDRED
inline int a = a; => D_DECL_IDRED
struct s { struct s inner; }; => D_DECL_INCOMPLETE
int big[1 << 28]; => D_DECL_ARRBIG
int a[2]; BEGIN { a[2] = 1; } => D_ARR_BOUNDS
struct s { int a; }; struct s v; BEGIN { v.b = 1; } => D_TYPE_MEMBER
#pragma D option nosuch => D_PRAGMA_OPTSET
#pragma D option strsize=0 => D_PRAGMA_OPTSET
#define X 1 => D_PRAGCTL_INVAL
#pragma D error no => D_PRAGERR
/* nothing */ => D_EMPTY
""")


@pytest.mark.parametrize("script, tag", ERRORS)
def test_compile_error(d, script, tag):
    result = d("/* One,\n   two. */\n" + script)
    assert (result.returncode, result.stdout) == (1, "")
    assert re.fullmatch(rf"stratrace: failed to compile script t\.d: \[{tag}\] line 3: .{{8,}}\n", result.stderr)


LIMITS = {
    "parentheses": ("BEGIN { trace(" + "(" * 100000, "D_TOO_DEEP"),
    "operators": ("BEGIN { trace(1" + "+pid" * 100000 + "); }", "D_TOO_DEEP"),
    "branches": ("BEGIN { " + "if (1) " * 100000, "D_TOO_DEEP"),
    "inlines": ("inline int a0 = pid;" + "".join(f"inline int a{n + 1} = a{n} + a{n};" for n in range(60)), "D_TOO_LARGE"),
    "size": (" " * (5 << 20), "D_TOO_LARGE"),
}


@pytest.mark.parametrize("name", LIMITS)
def test_a_script_past_a_limit_is_refused(d, name):
    script, tag = LIMITS[name]
    result = d(script)
    assert result.returncode == 1 and f"[{tag}]" in result.stderr


@pytest.mark.parametrize("options", [[], ["-C"]])
def test_a_script_as_other_editors_save_it(d, options):
    script = '#!/usr/sbin/dtrace -s\n/* Größe, 時間 */\n#pragma D option quiet\n'
    script += 'BEGIN\n/1/\n{ printf("é\\\nb\\n"); exit(0); } // ½\n'
    for data in (script.encode(), b"\xef\xbb\xbf" + script.replace("\n", "\r\n").encode(), script.encode()[:-1] + b"\xe9",
                 script.replace("\\\n", "").replace("\n", "\r").encode()):
        result = d(data, *options)
        assert (result.stdout, result.stderr) == ("éb\n\n", "")

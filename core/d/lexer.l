/* D's tokens. A probe description is spelled unlike anything else, so the lexer knows where it is:
 * between clauses (INITIAL), in a PREDICATE, in a clause's BODY or in a DECLARATION. */
%option reentrant bison-bridge noyywrap nounput noinput nodefault never-interactive 8bit
%option prefix="d_" extra-type="stratrace::d::Reader*"

%top{
#include <algorithm>
#include <memory>

#include "d/reader.h"
#include "parser.hh"
#include "support/text.h"

#define YYSTYPE D_STYPE
}

%{
using namespace stratrace::d;
using Kind = Node::Kind;

#define YY_DECL static int next_token(YYSTYPE* yylval_param, yyscan_t yyscanner)
#define YY_USER_ACTION reader.token = {yytext, static_cast<size_t>(yyleng)};
#define COUNT_LINES reader.where.line += std::count(yytext, yytext + yyleng, '\n')
#define WITH_TEXT(kind, token) return *yylval = reader.make(Kind::kind, yytext), token

static bool starts_declaration(const Reader& reader, std::string_view text) {
  static const auto keywords = stratrace::split(
      "auto char const double enum extern float inline int long provider register restrict self short signed "
      "static string struct this translator typedef union unsigned void volatile", ' ');
  const std::string_view word = text.substr(0, text.find_first_of("*[-"));
  return !text.contains(':') &&
         (reader.is_type_name(word) || std::ranges::contains(keywords, word));
}

// After a type, a name is what is being declared, even if it is a type's name already.
static int classify(const Reader& reader, std::string_view name) {
  switch (reader.previous) {
    case TYPE_WORD: case TYPE_NAME: case RECORD: case ENUM: case NAME: case '*': return NAME;
    // A provider definition may use the types of the program that it is for.
    case '(': case ',': if (reader.in_provider) return TYPE_NAME; break;
    default: break;
  }
  return reader.is_type_name(name) ? TYPE_NAME : NAME;
}
%}

%x PREDICATE BODY DECLARATION SKIPPED

name         [A-Za-z_][A-Za-z0-9_]*
description  ([-$:A-Za-z_.?*\\\[\]!~]|[\x80-\xee\xf0-\xff])([-$:A-Za-z0-9_.`?*\\\[\]!~+]|[\x80-\xff])*
blank        [ \t\f\v]

%%
  Reader& reader = *yyextra;

<*>{
{blank}+|\xef\xbb\xbf        ;
\\?(\r\n|\r|\n)              ++reader.where.line;
"/*"([^*]|\*+[^*/])*\*+"/"   COUNT_LINES;
"/*"                         fail(reader.where, "D_SYNTAX", "end-of-file encountered before matching */");
"//"[^\r\n]*                    ;
#[^\r\n]*                    reader.directive(reader.token);
}

{description}  {
    if (!starts_declaration(reader, reader.token)) return *yylval = reader.description(reader.token), DESCRIPTION;
    // C's headers define functions, which mean nothing here.
    BEGIN(reader.token == "static" && !reader.where.file.empty() ? SKIPPED : DECLARATION);
    reader.in_provider = reader.token == "provider";
    if (reader.in_provider) return PROVIDER;
    if (reader.token == "translator") fail(reader.where, "D_UNSUPPORTED", "translators are not supported");
    yyless(0);
  }
"/"   BEGIN(PREDICATE); return PREDICATE_START;
"{"   BEGIN(BODY); reader.open_brackets = 1; return '{';
[,;]  return yytext[0];

<SKIPPED>{
"{"  ++reader.open_brackets;
"}"  if (--reader.open_brackets == 0) BEGIN(INITIAL);
";"  if (reader.open_brackets == 0) BEGIN(INITIAL);
.    ;
}

<PREDICATE>"/"/({blank}|[\r\n])*[^ \t\r\f\v\n{;/#]  return '/';
<PREDICATE>"/"  {
    if (reader.open_brackets != 0) return '/';
    BEGIN(INITIAL);
    return PREDICATE_END;
  }
<DECLARATION>";"      if (reader.open_brackets == 0) BEGIN(INITIAL); return ';';
<DECLARATION>"probe"  if (reader.in_provider) return PROBE; WITH_TEXT(name, NAME);

<PREDICATE,BODY,DECLARATION>{
char|double|float|int|long|short|signed|string|unsigned|void  WITH_TEXT(word, TYPE_WORD);
auto|const|extern|register|restrict|static|typedef|volatile   WITH_TEXT(word, QUALIFIER);
self|this     WITH_TEXT(word, SCOPE);
struct|union  WITH_TEXT(word, RECORD);
enum          WITH_TEXT(word, ENUM);
else          return ELSE;
if            return IF;
inline        return INLINE;
offsetof      return OFFSETOF;
sizeof        return SIZEOF;
stringof      WITH_TEXT(word, STRINGOF);
xlate         fail(reader.where, "D_UNSUPPORTED", "translators are not supported");
break|case|continue|default|do|for|goto|return|switch|while {
    fail(reader.where, "D_SYNTAX", "syntax error near \"{}\": it is a reserved word of D", yytext);
  }
{name}                     WITH_TEXT(name, classify(reader, reader.token));
@{name}?                   WITH_TEXT(aggregation, VALUE);
{name}?`{name}  fail(reader.where, "D_UNSUPPORTED", "{} is a kernel symbol, and kernel memory is not captured", yytext);
\$\$?([0-9]+|[a-z]+)       return *yylval = reader.macro(reader.token), VALUE;
([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+ {
    fail(reader.where, "D_FLOAT", "floating-point constants are not permitted");
  }
[0-9][0-9A-Za-z_]*              return *yylval = reader.integer(reader.token), VALUE;
\"([^"\\\n]|\\(.|\r?\n))*\"     *yylval = reader.string(reader.token); COUNT_LINES; return STRING;
\"                              fail(reader.where, "D_STR_NL", "newline encountered in string literal");
'([^'\\\n]|\\.)*'               return *yylval = reader.character(reader.token), VALUE;
'                               fail(reader.where, "D_CHR_NL", "newline encountered in character constant");

"..."                      return ELLIPSIS;
"->"|"."                   return yyleng == 1 ? '.' : int{ARROW};
"++"|"--"                  WITH_TEXT(word, STEP);
"<<"|">>"                  WITH_TEXT(word, SHIFT);
"<"|">"|"<="|">="          WITH_TEXT(word, ORDER);
"=="|"!="                  WITH_TEXT(word, EQUALITY);
"&&"                       return AND;
"^^"                       return XOR;
"||"                       return OR;
([-+*/%&|^]|"<<"|">>")=    WITH_TEXT(word, UPDATE);
[(\[{]                     ++reader.open_brackets; return yytext[0];
[)\]}]                     if (--reader.open_brackets == 0 && YY_START == BODY) BEGIN(INITIAL); return yytext[0];
[-+*/%&|^~!?:=,;]          return yytext[0];
}

<*>.        fail(reader.where, "D_SYNTAX", "syntax error near \"{}\"", reader.token);
<*><<EOF>>  reader.token = {}; return 0;
%%

int d_lex(YYSTYPE* value, yyscan_t scanner) {
  Reader& reader = *d_get_extra(scanner);
  int token = next_token(value, scanner);
  // A member or a variable may be named like a type.
  const bool is_word = token == TYPE_WORD || token == TYPE_NAME || token == QUALIFIER || token == SCOPE;
  if (is_word && (reader.previous == ARROW || reader.previous == '.')) token = NAME;
  if (token != QUALIFIER) reader.previous = token;
  return token;
}

void stratrace::d::parse_text(Reader& reader, std::string_view text) {
  yyscan_t scanner = nullptr;
  d_lex_init_extra(&reader, &scanner);
  const std::unique_ptr<void, int (*)(yyscan_t)> owner(scanner, d_lex_destroy);
  d__scan_bytes(text.data(), static_cast<int>(text.size()), scanner);
  d_parse(scanner, reader);
}

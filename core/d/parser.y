/* D's grammar. syntax.h says what each node holds. */
%define api.prefix {d_}
%define api.pure full
%define api.value.type {stratrace::d::Node*}
%param {void* scanner}
%parse-param {stratrace::d::Reader& in}
%expect 0

%code requires {
#include "d/reader.h"
}

%code {
using Kind = stratrace::d::Node::Kind;

// The stack never grows, so an exception leaks nothing.
#define YYINITDEPTH (4 * stratrace::d::kMaxNesting)
#define YYMAXDEPTH YYINITDEPTH

int d_lex(D_STYPE* value, void* scanner);

static void d_error(void*, stratrace::d::Reader& in, const char* message) {
  if (std::string_view(message) == "memory exhausted")
    fail(in.where, "D_TOO_DEEP", "nesting is over the limit of {}", stratrace::d::kMaxNesting);
  if (in.token.empty()) fail(in.where, "D_SYNTAX", "syntax error near end of input");
  fail(in.where, "D_SYNTAX", "syntax error near \"{}\"", in.token.substr(0, 80));
}

#define LIST(...) in.make(Kind::list, "", {__VA_ARGS__})
#define BINARY(left, name, right) in.make_at(left, Kind::binary, name, {left, right})
#define UNNAMED in.make(Kind::declared)
}

%token DESCRIPTION PREDICATE_START PREDICATE_END
%token NAME TYPE_NAME VALUE STRING TYPE_WORD QUALIFIER SCOPE RECORD ENUM
%token IF INLINE OFFSETOF PROBE PROVIDER SIZEOF STRINGOF ARROW ELLIPSIS STEP UPDATE

%precedence THEN
%precedence ELSE
%left OR
%left XOR
%left AND
%left '|'
%left '^'
%left '&'
%left EQUALITY
%left ORDER
%left SHIFT
%left '+' '-'
%left '*' '/' '%'

%%

program:
  items                          { in.result = $1; }
| items descriptions predicate   { in.result = in.append($1, in.make_at($2, Kind::clause, "", {$2, $3, nullptr})); }

items:
  %empty                         { $$ = LIST(); }
| items item                     { $$ = in.append($1, $2); }
| items ';'

item:
  descriptions predicate block   { $$ = in.make_at($1, Kind::clause, "", {$1, $2, $3}); }
| declaration ';'                { $$ = in.declare($1); }
| INLINE parameter '=' assignment ';'  { $$ = in.make_at($2, Kind::inlined, "", {$2, $4}); }
| PROVIDER any_name '{' probes '}' ';' { $$ = in.make_at($2, Kind::provider, $2->text, {$4}); }

descriptions:
  DESCRIPTION                    { $$ = in.make_at($1, Kind::list, "", {$1}); }
| descriptions ',' DESCRIPTION   { $$ = in.append($1, $3); }

predicate:
  %empty                                    { $$ = nullptr; }
| PREDICATE_START expression PREDICATE_END  { $$ = $2; }

probes:
  %empty                                              { $$ = LIST(); }
| probes PROBE any_name parameter_list translated ';' { $$ = in.append($1, in.make_at($3, Kind::probe, $3->text, {$4})); }

translated: %empty { $$ = nullptr; } | ':' parameter_list

/* Statements */

block:
  '{' statements '}'             { $$ = $2; }
| '{' statements expression '}'  { $$ = in.append($2, $3); }

statements:
  %empty                         { $$ = LIST(); }
| statements statement           { $$ = in.append($1, $2); }
| statements ';'

statement:
  expression ';'
| IF '(' expression ')' body %prec THEN  { $$ = in.make_at($3, Kind::branch, "", {$3, $5, nullptr}); }
| IF '(' expression ')' body ELSE body   { $$ = in.make_at($3, Kind::branch, "", {$3, $5, $7}); }

body: statement | block

/* Expressions */

expression:
  assignment
| expression ',' assignment      { $$ = BINARY($1, ",", $3); }

assignment:
  conditional
| unary '=' assignment           { $$ = in.make_at($1, Kind::assignment, "=", {$1, $3}); }
| unary UPDATE assignment        { $$ = in.make_at($1, Kind::assignment, $2->text, {$1, $3}); }

conditional:
  binary
| binary '?' expression ':' conditional  { $$ = in.make_at($1, Kind::conditional, "", {$1, $3, $5}); }

binary:
  cast
| binary OR binary               { $$ = BINARY($1, "||", $3); }
| binary XOR binary              { $$ = BINARY($1, "^^", $3); }
| binary AND binary              { $$ = BINARY($1, "&&", $3); }
| binary '|' binary              { $$ = BINARY($1, "|", $3); }
| binary '^' binary              { $$ = BINARY($1, "^", $3); }
| binary '&' binary              { $$ = BINARY($1, "&", $3); }
| binary EQUALITY binary         { $$ = BINARY($1, $2->text, $3); }
| binary ORDER binary            { $$ = BINARY($1, $2->text, $3); }
| binary SHIFT binary            { $$ = BINARY($1, $2->text, $3); }
| binary '+' binary              { $$ = BINARY($1, "+", $3); }
| binary '-' binary              { $$ = BINARY($1, "-", $3); }
| binary '*' binary              { $$ = BINARY($1, "*", $3); }
| binary '/' binary              { $$ = BINARY($1, "/", $3); }
| binary '%' binary              { $$ = BINARY($1, "%", $3); }

cast:
  unary
| '(' type ')' cast              { $$ = in.make_at($2, Kind::cast, "", {$2, $4}); }

unary:
  postfix
| STEP unary                     { $$ = in.make_at($1, Kind::prefix, $1->text, {$2}); }
| STRINGOF cast                  { $$ = in.make_at($1, Kind::prefix, $1->text, {$2}); }
| sign cast                      { $$ = in.append($1, $2); }
| SIZEOF unary                   { $$ = in.make_at($2, Kind::size_of, "", {$2}); }
| SIZEOF '(' type ')'            { $$ = in.make_at($3, Kind::size_of, "", {$3}); }

sign:
  '&'                            { $$ = in.make(Kind::prefix, "&"); }
| '*'                            { $$ = in.make(Kind::prefix, "*"); }
| '+'                            { $$ = in.make(Kind::prefix, "+"); }
| '-'                            { $$ = in.make(Kind::prefix, "-"); }
| '~'                            { $$ = in.make(Kind::prefix, "~"); }
| '!'                            { $$ = in.make(Kind::prefix, "!"); }

postfix:
  NAME
| VALUE
| strings
| SCOPE ARROW NAME               { $$ = in.make_at($3, Kind::name, $1->text + "->" + $3->text, {}); }
| '(' expression ')'             { $$ = $2; }
| NAME '(' ')'                   { $$ = in.make_at($1, Kind::call, $1->text, {}); }
| NAME '(' arguments ')'         { $$ = $3; $$->kind = Kind::call; $$->text = $1->text; $$->where = $1->where; }
| OFFSETOF '(' type ',' any_name ')'  { $$ = in.make_at($3, Kind::offset_of, $5->text, {$3}); }
| postfix '[' arguments ']'      { $$ = in.make_at($1, Kind::index, "", {$1, $3}); }
| postfix '.' NAME               { $$ = in.make_at($1, Kind::dot, $3->text, {$1}); }
| postfix ARROW NAME             { $$ = in.make_at($1, Kind::arrow, $3->text, {$1}); }
| postfix STEP                   { $$ = in.make_at($1, Kind::postfix, $2->text, {$1}); }

strings:
  STRING
| strings STRING                 { $$->text += $2->text; }

arguments:
  assignment                     { $$ = LIST($1); }
| arguments ',' assignment       { $$ = in.append($1, $3); }

/* Declarations */

any_name: NAME | TYPE_NAME

declaration:
  storage                        { $$ = in.make_at($1, Kind::declaration, "", {$1, LIST()}); }
| storage declarators            { $$ = in.make_at($1, Kind::declaration, "", {$1, $2}); }

storage:
  specifiers
| SCOPE specifiers               { $$ = in.append($2, $1); }
| SCOPE                          { $$ = LIST($1); }

specifiers:
  specifier                      { $$ = in.make_at($1, Kind::list, "", {$1}); }
| specifiers specifier           { $$ = in.append($1, $2); }

specifier:
  TYPE_WORD
| QUALIFIER
| TYPE_NAME                      { $$->kind = Kind::type_name; }
| RECORD NAME                    { $$ = in.make_at($1, Kind::record, $1->text + " " + $2->text, {nullptr}); }
| RECORD NAME '{' members '}'    { $$ = in.make_at($1, Kind::record, $1->text + " " + $2->text, {$4}); }
| RECORD '{' members '}'         { $$ = in.make_at($1, Kind::record, $1->text, {$3}); }
| ENUM NAME                      { $$ = in.make_at($1, Kind::enumeration, "enum " + $2->text, {nullptr}); }
| ENUM NAME enumerator_list      { $$ = in.make_at($1, Kind::enumeration, "enum " + $2->text, {$3}); }
| ENUM enumerator_list           { $$ = in.make_at($1, Kind::enumeration, "enum", {$2}); }

members:
  %empty                         { $$ = LIST(); }
| members declaration ';'        { $$ = in.append($1, $2); }

enumerator_list:
  '{' enumerators '}'            { $$ = $2; }
| '{' enumerators ',' '}'        { $$ = $2; }

enumerators:
  enumerator                     { $$ = LIST($1); }
| enumerators ',' enumerator     { $$ = in.append($1, $3); }

enumerator:
  NAME                           { $$ = in.make_at($1, Kind::enumerator, $1->text, {nullptr}); }
| NAME '=' conditional           { $$ = in.make_at($1, Kind::enumerator, $1->text, {$3}); }

declarators:
  field                          { $$ = LIST($1); }
| declarators ',' field          { $$ = in.append($1, $3); }

field:
  declarator
| declarator ':' conditional     { $$ = in.make(Kind::bit_field, "", {$1, $3}); }
| ':' conditional                { $$ = in.make(Kind::bit_field, "", {UNNAMED, $2}); }

star: '*' { $$ = nullptr; } | star QUALIFIER

declarator:
  direct
| star declarator                { $$ = in.make(Kind::pointer_to, "", {$2}); }

direct:
  NAME                           { $$->kind = Kind::declared; }
| '(' declarator ')'             { $$ = $2; }
| direct bounds                  { $$ = in.make(Kind::array_of, "", {$1, $2}); }
| direct parameter_list          { $$ = in.make(Kind::function_of, "", {$1}); }

abstract:
  direct_abstract
| star                           { $$ = in.make(Kind::pointer_to, "", {UNNAMED}); }
| star abstract                  { $$ = in.make(Kind::pointer_to, "", {$2}); }

direct_abstract:
  '(' abstract ')'               { $$ = $2; }
| bounds                         { $$ = in.make(Kind::array_of, "", {UNNAMED, $1}); }
| direct_abstract bounds         { $$ = in.make(Kind::array_of, "", {$1, $2}); }
| direct_abstract parameter_list { $$ = in.make(Kind::function_of, "", {$1}); }

bounds:
  '[' ']'                        { $$ = LIST(); }
| '[' conditional ']'            { $$ = LIST($2); }
| '[' parameters ']'             { $$ = $2; }

parameter_list:
  '(' ')'                            { $$ = LIST(); }
| '(' parameters ')'                 { $$ = $2; }
| '(' parameters ',' ELLIPSIS ')'    { $$ = $2; }

parameters:
  parameter                      { $$ = LIST($1); }
| parameters ',' parameter       { $$ = in.append($1, $3); }

parameter:
  type
| specifiers declarator          { $$ = in.make_at($1, Kind::declaration, "", {$1, LIST($2)}); }

type:
  specifiers                     { $$ = in.make_at($1, Kind::declaration, "", {$1, LIST(UNNAMED)}); }
| specifiers abstract            { $$ = in.make_at($1, Kind::declaration, "", {$1, LIST($2)}); }

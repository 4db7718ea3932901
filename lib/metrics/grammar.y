/* The metric language. The actions only hand its parts to builder.h. */
%define api.pure full
%define api.prefix {vt_yy}
%define api.token.prefix {T_}
%define api.location.type {struct vt_locus}
%define api.value.type union
%define parse.error custom
%define parse.lac full
%locations
%param {void *scanner}
%parse-param {struct vt_builder *b}
%expect 0

%code requires {
#include "lib/metrics/builder.h"
}

%code provides {
int vt_yylex(VT_YYSTYPE *value, struct vt_locus *where, void *scanner);
}

%code {
#define YYMAXDEPTH (8 * VT_MAX_NESTING)
#define YYINITDEPTH YYMAXDEPTH
#define YYLLOC_DEFAULT(whole, parts, count) ((whole) = YYRHSLOC(parts, (count) ? 1 : 0))
#define NODE(op, where, x, y) vt_build_node(b, VT_OP_##op, where, x, y, NULL)
#define INTEGER(n, where) vt_build_literal(b, (struct vt_datum){.integer = (n)}, where)

/* Syntax errors go elsewhere, which leaves only a full stack. */
static void vt_yyerror(const struct vt_locus *where, G_GNUC_UNUSED void *scanner,
                       struct vt_builder *b, G_GNUC_UNUSED const char *message)
{
    vt_build_fail(b, *where, "this is nested more than %d deep", VT_MAX_NESTING);
}
}

%token <const char *> NAME "a name" STRING "a string" VALUE "a $value"
%token <struct vt_datum> NUMBER "a number"
%token LIST "'list'" METRIC "'metric'" CONSTRAINT "'constraint'" UNITS "'units'"
%token AGGREGATE "'aggregate'" PER "'per'" THREAD "'thread'" CALL "'call'" FOREACH "'foreach'"
%token IN "'in'" AT "'at'" IF "'if'" ELSE "'else'" ADD "'add'" HIST "'hist'" START "'start'"
%token STOP "'stop'" ENTER "'enter'" LEAVE "'leave'"
%token AND "'&&'" OR "'||'" EQUAL "'=='" UNEQUAL "'!='" AT_MOST "'<='" AT_LEAST "'>='"
%token LEFT "'<<'" RIGHT "'>>'" INCREASE "'+='" DECREASE "'-='"

%type <GArray *> list term strings
%type <struct vt_node *> expression statement variable
%type <struct vt_statements> statements block body

%precedence THEN
%precedence ELSE
%right '?' ':'
%left OR
%left AND
%left '|'
%left '^'
%left '&'
%left EQUAL UNEQUAL '~'
%left '<' '>' AT_MOST AT_LEAST
%left LEFT RIGHT
%left '+' '-'
%left '*' '/' '%'
%precedence '!'

%%

file: %empty | file definition

definition:
  LIST NAME '=' list ';'  { vt_build_define_list(b, $2, $4, @2); }
| heading '{' members '}' { vt_build_end_metric(b); }

heading:
  METRIC NAME     { vt_build_metric(b, $2, false, @2); }
| CONSTRAINT NAME { vt_build_metric(b, $2, true, @2); }

list:
  term
| list '+' term { $$ = vt_build_join(b, $1, $3, false); }
| list '-' term { $$ = vt_build_join(b, $1, $3, true); }

term:
  NAME                 { $$ = vt_build_list_name(b, $1, @1); }
| NAME '(' ')'         { $$ = vt_build_list(b, $1, NULL, @1); }
| NAME '(' strings ')' { $$ = vt_build_list(b, $1, $3, @1); }

strings:
  STRING             { $$ = vt_build_string(b, NULL, $1, @1); }
| strings ',' STRING { $$ = vt_build_string(b, $1, $3, @3); }

members: %empty | members member

member:
  UNITS STRING ';'     { vt_build_setting(b, "units", $2, @2); }
| AGGREGATE NAME ';'   { vt_build_setting(b, "aggregate", $2, @2); }
| PER NAME ';'         { vt_build_setting(b, "per", $2, @2); }
| THREAD NAME NAME ';' { vt_build_variable(b, false, $2, $3, @2); }
| CALL NAME NAME ';'   { vt_build_variable(b, true, $2, $3, @2); }
| FOREACH NAME IN list '{' { vt_build_foreach(b, $2, $4, @4); } points '}'
| AT STRING { vt_build_line(b, $2, @2); } block { vt_build_code(b, $block); }

points: point | points point

point: AT NAME '.' NAME { vt_build_at(b, $2, $4, @2); } block { vt_build_code(b, $block); }

block: '{' statements '}' { $$ = $2; }

statements:
  %empty { $$ = (struct vt_statements){0}; }
| statements statement {
    $$ = (struct vt_statements){$1.first ?: $2, $2};
    if ($1.last)
        $1.last->next = $2;
  }

body: block | statement { $$ = (struct vt_statements){$1, $1}; }

statement:
  IF '(' expression ')' body %prec THEN { $$ = NODE(IF, @1, $3, $5.first); }
| IF '(' expression ')' body ELSE body {
    $$ = vt_build_node(b, VT_OP_IF, @1, $3, $5.first, $7.first);
  }
| variable '=' expression ';'      { $$ = NODE(ASSIGN, @2, $1, $3); }
| variable INCREASE expression ';' { $$ = NODE(ASSIGN, @2, $1, NODE(PLUS, @2, $1, $3)); }
| variable DECREASE expression ';' { $$ = NODE(ASSIGN, @2, $1, NODE(MINUS, @2, $1, $3)); }
| ADD expression ';'  { $$ = NODE(ADD, @1, $2, NULL); }
| HIST expression ';' { $$ = NODE(HIST, @1, $2, NULL); }
| START NAME ';'      { $$ = vt_build_switch(b, VT_OP_START, $2, @2); }
| STOP NAME ';'       { $$ = vt_build_switch(b, VT_OP_STOP, $2, @2); }
| ENTER ';'           { $$ = vt_build_switch(b, VT_OP_START, NULL, @1); }
| LEAVE ';'           { $$ = vt_build_switch(b, VT_OP_STOP, NULL, @1); }

variable: NAME { $$ = vt_build_name(b, $1, @1); }

expression:
  variable
| NUMBER { $$ = vt_build_literal(b, $1, @1); }
| STRING { $$ = vt_build_literal(b, (struct vt_datum){VT_TYPE_STRING, strlen($1), .text = $1}, @1); }
| VALUE  { $$ = vt_build_value(b, $1, @1); }
| '(' expression ')'             { $$ = $2; }
| '!' expression                 { $$ = NODE(NOT, @1, $2, NULL); }
| '-' expression %prec '!'       { $$ = NODE(MINUS, @1, INTEGER(0, @1), $2); }
| '~' expression %prec '!'       { $$ = NODE(BIT_XOR, @1, INTEGER(-1, @1), $2); }
| expression '*' expression      { $$ = NODE(TIMES, @2, $1, $3); }
| expression '/' expression      { $$ = NODE(DIVIDE, @2, $1, $3); }
| expression '%' expression      { $$ = NODE(REMAINDER, @2, $1, $3); }
| expression '+' expression      { $$ = NODE(PLUS, @2, $1, $3); }
| expression '-' expression      { $$ = NODE(MINUS, @2, $1, $3); }
| expression LEFT expression     { $$ = NODE(LEFT, @2, $1, $3); }
| expression RIGHT expression    { $$ = NODE(RIGHT, @2, $1, $3); }
| expression '<' expression      { $$ = NODE(LESS, @2, $1, $3); }
| expression '>' expression      { $$ = NODE(GREATER, @2, $1, $3); }
| expression AT_MOST expression  { $$ = NODE(LESS_OR_EQUAL, @2, $1, $3); }
| expression AT_LEAST expression { $$ = NODE(GREATER_OR_EQUAL, @2, $1, $3); }
| expression EQUAL expression    { $$ = NODE(EQUAL, @2, $1, $3); }
| expression UNEQUAL expression  { $$ = NODE(UNEQUAL, @2, $1, $3); }
| expression '~' expression      { $$ = NODE(MATCH, @2, $1, $3); }
| expression '&' expression      { $$ = NODE(BIT_AND, @2, $1, $3); }
| expression '^' expression      { $$ = NODE(BIT_XOR, @2, $1, $3); }
| expression '|' expression      { $$ = NODE(BIT_OR, @2, $1, $3); }
| expression AND expression      { $$ = NODE(AND, @2, $1, $3); }
| expression OR expression       { $$ = NODE(OR, @2, $1, $3); }
| expression '?' expression ':' expression { $$ = vt_build_node(b, VT_OP_CHOOSE, @2, $1, $3, $5); }

%%

/* Where many things could come next, most are operators, or the starts of an expression. */
static int yyreport_syntax_error(const yypcontext_t *context, G_GNUC_UNUSED void *scanner,
                                 struct vt_builder *b)
{
    yysymbol_kind_t expected[YYNTOKENS];
    int count = yypcontext_expected_tokens(context, expected, YYNTOKENS);
    g_autoptr(GString) text = g_string_new(NULL);
    const char *summary = NULL;

    for (int i = 0; i < count; i++) {
        if (expected[i] == YYSYMBOL_VALUE)
            summary = "an expression";
        if (!summary && expected[i] == YYSYMBOL_AND)
            summary = "an operator, or the ';' or ')' that ends the expression";
        g_string_append(text, !i ? "" : i + 1 < count ? ", " : " or ");
        g_string_append(text, yysymbol_name(expected[i]));
    }
    vt_build_fail(b, *yypcontext_location(context), "expected %s, and found %s",
                  summary ?: text->str, yysymbol_name(yypcontext_token(context)));
    return 0;
}

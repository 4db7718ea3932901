/* The metric language's tokens. Its input is valid UTF-8, with no NUL and no carriage return. */
%option reentrant bison-bridge bison-locations prefix="vt_yy" extra-type="struct vt_builder *"
%option noyywrap nounput noinput nodefault never-interactive 8bit warn

%top{
#include <errno.h>

#include "grammar.h"

#define YYSTYPE VT_YYSTYPE
#define YYLTYPE struct vt_locus
#define YY_DECL static int next_token(YYSTYPE *yylval_param, YYLTYPE *yylloc_param, void *yyscanner)
#define YY_USER_ACTION *yylloc = (struct vt_locus){yyextra->file, yyextra->offset}; \
                       yylloc->end = yyextra->offset += yyleng;
#define KEEP(text) vt_build_keep(yyextra->program, text)
#define FAIL(...) return vt_build_fail(yyextra, *yylloc, __VA_ARGS__), T_VT_YYerror
}

NAME [A-Za-z_][A-Za-z0-9_]*
SCOPED {NAME}("::"{NAME})*
ACCESS ("."|"->"){NAME}|"["[0-9]+"]"
FORMAT "/"("str"[0-9]*|[iu](8|16|32|64))
EXPONENT [eE][-+]?[0-9]+

%%

[ \t\n\f\v]+|"//".*|"#".*
"/*"([^*]|"*"+[^*/])*"*"+"/"
"/*"         FAIL("this comment has no end");

list         return T_LIST;
metric       return T_METRIC;
constraint   return T_CONSTRAINT;
units        return T_UNITS;
aggregate    return T_AGGREGATE;
per          return T_PER;
thread       return T_THREAD;
call         return T_CALL;
foreach      return T_FOREACH;
in           return T_IN;
at           return T_AT;
if           return T_IF;
else         return T_ELSE;
add          return T_ADD;
hist         return T_HIST;
start        return T_START;
stop         return T_STOP;
enter        return T_ENTER;
leave        return T_LEAVE;
"&&"         return T_AND;
"||"         return T_OR;
"=="         return T_EQUAL;
"!="         return T_UNEQUAL;
"<="         return T_AT_MOST;
">="         return T_AT_LEAST;
"<<"         return T_LEFT;
">>"         return T_RIGHT;
"+="         return T_INCREASE;
"-="         return T_DECREASE;
[-+*/%&|^~!<>=?:;,.(){}] return *yytext;

{NAME}       yylval->T_NAME = KEEP(g_strdup(yytext)); return T_NAME;
"$""*"*{SCOPED}{ACCESS}*{FORMAT}? yylval->T_VALUE = KEEP(g_strdup(yytext + 1)); return T_VALUE;
\"([^"\\\n]|\\.)*\" {
    g_autofree char *escaped = g_strndup(yytext + 1, yyleng - 2);

    yylval->T_STRING = KEEP(g_strcompress(escaped));
    return T_STRING;
}
\"           FAIL("this string has no closing quote on its line");

0[0-9]+      FAIL("a number does not start with 0: write it in decimal, or with 0x");
[0-9]+|0[xX][0-9a-fA-F]+ {
    errno = 0;
    yylval->T_NUMBER = (struct vt_datum){.integer = (int64_t)g_ascii_strtoull(yytext, NULL, 0)};
    if (errno)
        FAIL("this number has more than 64 bits");
    return T_NUMBER;
}
[0-9]+("."[0-9]+{EXPONENT}?|{EXPONENT}) {
    yylval->T_NUMBER = (struct vt_datum){VT_TYPE_FLOAT, .real = g_ascii_strtod(yytext, NULL)};
    return T_NUMBER;
}

\xc2\xa0     FAIL("this is a no-break space (U+00A0): use a plain one");
'|\xe2\x80[\x98\x99\x9c\x9d] FAIL("a string is written in plain double quotes, \"like this\"");
.[\x80-\xbf]* FAIL("the character U+%04X means nothing here", g_utf8_get_char(yytext));

%%

int vt_yylex(VT_YYSTYPE *value, struct vt_locus *where, void *scanner)
{
    struct vt_builder *builder = vt_yyget_extra(scanner);
    int token = builder->error ? T_VT_YYerror : next_token(value, where, scanner);

    if (token && builder->metric && !builder->error)
        g_string_append_printf(builder->metric->fingerprint, " %s", vt_yyget_text(scanner));
    return token;
}

bool vt_build_file(struct vt_metric_program *program, const struct vt_metric_file *file,
                   GError **error)
{
    g_autoptr(GHashTable) variables = g_hash_table_new(g_str_hash, g_str_equal);
    struct vt_builder builder = {program, file, .variables = variables};
    void *scanner;

    vt_yylex_init_extra(&builder, &scanner);
    vt_yy_scan_string(file->text, scanner);
    vt_yyparse(scanner, &builder);
    vt_yylex_destroy(scanner);
    g_hash_table_remove_all(program->lists);
    if (builder.error)
        g_propagate_error(error, builder.error);
    return !builder.error;
}

use crate::Page;

#[track_caller]
fn check(markdown: &'static str, expected: &str) {
    let roff = Page { name: "ollie-x".into(), section: 7, summary: None, markdown }.roff();
    assert_eq!(roff.split_once(".SH DESCRIPTION\n").unwrap().1, expected);
}

#[test]
fn text_is_never_a_request() {
    check(".so `a\\n 'b'` …", ".PP\n\\&.so \\fBa\\en \\(aqb\\(aq\\fR \\[u2026]\n");
    check("```\n.EE\n```", ".PP\n.RS 2\n.EX\n\\&.EE\n.EE\n.RE\n");
}

#[test]
fn a_link_names_the_page() {
    check(
        "[muxfs](muxfs.md), [it](undo.md#diff), [here](#x)",
        ".PP\n\\&\\fBmuxfs\\fR(1), it [\\fBollie\\-undo\\fR(7)], here\n\
         .SH SEE ALSO\n\\fBmuxfs\\fR(1),\n\\fBollie\\-undo\\fR(7)\n",
    );
}

#[test]
fn lists_nest_and_count() {
    check("3. a\n   - b\n4. c", ".IP 3. 4\n\\&a\n.RS 4\n.IP \\(bu 4\n\\&b\n.RE\n.IP 4. 4\n\\&c\n");
}

#[test]
fn a_narrow_table_keeps_its_columns() {
    check("| A | B |\n|-|-|\n| _ | 2 |", ".PP\n.TS\nli li \nl l .\n\\&A\t\\&B\n\\&_\t\\&2\n.TE\n");
}

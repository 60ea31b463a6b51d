# Turns a command's --help into its man page: awk -v page=NAME -v version=V -f man-page.awk

function escape(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    gsub(/'/, "\\(aq", text)
    return "\\&" text
}

function begin_section(name) {
    if (section != name)
        print ".SH " name
    section = name
}

function item(term, text) {
    print ".TP\n\\fB" escape(term) "\\fR"
    if (text != "")
        print escape(text)
}

function end_summary(first) {
    first = summary
    sub(/\.( .*)?$/, "", first)
    printf ".TH \"%s\" 1 \"\" \"lazylora %s\"\n.nh\n.ad l\n", toupper(page), version
    print ".SH NAME\n" page " \\- " substr(escape(first), 3)
    print ".SH SYNOPSIS\n" escape(usage)
    begin_section("DESCRIPTION")
    print escape(summary)
}

NR == 1 { usage = substr($0, length("Usage: ") + 1); next }
!section && NF { summary = summary (summary ? " " : "") $0; next }
!section { end_summary(); next }
!NF { next }

/^Example/ { begin_section("EXAMPLE"); print ".EX"; next }
section == "EXAMPLE" { print escape(substr($0, 3)); next }

/^  [^ ]/ {
    begin_section($1 ~ /^-/ ? "OPTIONS" : "COMMANDS")
    line = substr($0, 3)
    gap = index(line "  ", "  ")
    text = substr(line, gap)
    sub(/^ +/, "", text)
    item(substr(line, 1, gap - 1), text)
    next
}
/^ / { sub(/^ +/, ""); print escape($0); next }
{ print ".PP\n" escape($0) }

END {
    if (!section)
        end_summary()
    if (section == "EXAMPLE")
        print ".EE"
    if (page != "lazylora")
        print ".SH SEE ALSO\n.BR lazylora (1)"
}

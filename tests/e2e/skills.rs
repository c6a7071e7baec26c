//! Skills through the mount.

use crate::harness::Ollie;
use crate::session::has;

const PDF: &str = "---\nname: pdf\ndescription: Fill forms.\n---\nRun scripts/fill.\n";

/// One skill with a script. Scripts find where skills are kept in `$KEPT`.
fn with_pdf() -> Ollie {
    let ollie = Ollie::new()
        .file(".config/ollie/skills/pdf/SKILL.md", PDF)
        .file(".config/ollie/skills/pdf/scripts/fill", "#!/bin/sh\necho filled\n");
    let kept = ollie.home.join(".config/ollie/skills");
    ollie.env("KEPT", kept.to_str().unwrap())
}

fn kept(ollie: &Ollie) -> String {
    ollie.sh("cd $KEPT; find * -type f -o -empty | sort | xargs")
}

#[test]
fn a_skill_is_one_file_and_its_scripts_run() {
    let ollie = with_pdf().file(".config/ollie/skills/pdf-flat.md", "---\ndescription: Flat.\n---\n").up();
    let index = "## pdf\ndescription: Fill forms.\n\n## pdf-flat\ndescription: Flat.\n\n";
    assert_eq!(ollie.sh("cat $OLLIE/sk/idx"), index);
    assert_eq!(ollie.sh("cd $OLLIE/sk; cat pdf.md; pdf/scripts/fill"), format!("{PDF}filled\n"));
    assert_eq!(ollie.sh("cd $OLLIE/sk; cp pdf.md new.md; ls | xargs"), "idx new.md pdf pdf-flat.md pdf.md\n");
    assert_eq!(kept(&ollie), "new/SKILL.md pdf-flat.md pdf/SKILL.md pdf/scripts/fill\n");
    has(&ollie.sh("cat $OLLIE/help"), "sk/idx");
}

#[test]
fn looking_at_a_skill_leaves_it_intact() {
    let ollie = with_pdf().up();
    let look = "cd $OLLIE/sk; vim -u NONE -N -es -c q pdf.md; test -w pdf.md; touch pdf.md; : >> pdf.md";
    assert_eq!(ollie.sh(&format!("{look}; grep -r Fill . > /dev/null; cat $KEPT/pdf/SKILL.md")), PDF);
    assert_eq!(kept(&ollie), "pdf/SKILL.md pdf/scripts/fill\n");
}

#[test]
fn a_renamed_skill_takes_its_scripts_and_a_removed_one_leaves_them() {
    let ollie = with_pdf().up();
    assert_eq!(ollie.sh("cd $OLLIE/sk; mv pdf.md forms.md; forms/scripts/fill"), "filled\n");
    assert_eq!(kept(&ollie), "forms/SKILL.md forms/scripts/fill\n");
    ollie.sh("cd $OLLIE/sk; echo x > other.md; mv other.md forms.md; test $(cat forms.md) = x");
    assert_eq!(kept(&ollie), "forms/SKILL.md forms/scripts/fill\n");
    ollie.fails("mv $OLLIE/sk/forms.md $OLLIE/sk/idx");
    ollie.fails("mv $OLLIE/sk/forms.md $OLLIE/sk/forms/SKILL.md");
    assert_eq!(ollie.sh("cat $OLLIE/sk/forms.md"), "x\n");
    ollie.sh("cd $OLLIE/sk; touch brief.md; rm forms.md brief.md");
    assert_eq!(kept(&ollie), "forms/scripts/fill\n");
}

#[test]
fn a_skill_can_be_copied_in_and_removed_whole() {
    let ollie = with_pdf().up();
    has(&ollie.sh("cp -r $KEPT/pdf $OLLIE/sk/copy; cat $OLLIE/sk/idx"), "## copy\n");
    ollie.sh("rm -r $OLLIE/sk/pdf");
    assert_eq!(kept(&ollie), "copy/SKILL.md copy/scripts/fill\n");
}

#[test]
fn a_directory_that_went_with_its_skill_frees_its_name() {
    let ollie = with_pdf().up();
    ollie.sh("cd $OLLIE/sk; ls pdf/scripts; mv pdf.md forms.md; touch brief.md; ls brief; rm brief.md");
    ollie.fails("cat $OLLIE/sk/pdf/scripts/fill");
    ollie.until("cd $OLLIE/sk; test ! -e pdf -a ! -e brief");
    ollie.sh("cd $OLLIE/sk; mkdir pdf brief");
    assert_eq!(kept(&ollie), "brief forms/SKILL.md forms/scripts/fill pdf\n");
}

#[test]
fn no_link_leads_out_of_the_skills() {
    let ollie = with_pdf().file("outside/SKILL.md", PDF).up();
    ollie.sh("cd $KEPT; ln -s ~ dir; mkdir file; ln -s ~/outside/SKILL.md file/; ln -s ~/outside pdf/out");
    for command in ["cat dir.md", "cat file.md", "echo x > file.md", "cat pdf/out/SKILL.md"] {
        ollie.fails(&format!("cd $OLLIE/sk; {command}"));
    }
    let shown = ollie.sh("cd $OLLIE/sk; echo x > dir.md; grep '^##' idx; rm dir.md file.md; cat ~/outside/*");
    assert_eq!(shown, format!("## pdf\n{PDF}"));
}

#[test]
fn the_first_directory_wins_and_takes_the_writes() {
    let ollie = Ollie::new()
        .env("OLLIE_SKILLS_PATH", "~/mine:~/missing:~/team")
        .file("mine/both.md", "mine\n")
        .file("team/both/SKILL.md", "team\n")
        .file("team/pdf/SKILL.md", PDF)
        .file("team/pdf/notes", "notes\n");
    let shown = ollie.up().sh("cd $OLLIE/sk; cat both.md; sed -i s/Fill/Sign/ pdf.md
        grep -h forms idx ~/mine/pdf/SKILL.md ~/team/pdf/SKILL.md; cat pdf/notes; rm pdf.md; grep forms idx");
    let sign = "description: Sign forms.\n";
    let fill = "description: Fill forms.\n";
    assert_eq!(shown, format!("mine\n{sign}{sign}{fill}notes\n{fill}"));
}

#[test]
fn front_matter_is_read_as_people_write_it() {
    let ollie = with_pdf().up();
    for (text, description) in [
        ("\u{feff}\r\n--- \r\ndescription: \"Quoted.\"\r\n---", "Quoted."),
        ("---\rname: pdf\rdescription:\u{a0}Pasted.\r---\r", "Pasted."),
        ("---\ndescription: >-\n  Two\n  lines.\nmetadata:\n  version: 1.0\n---\n", "Two lines."),
        ("---\ndescription: |\n  One\n  ## two\nallowed-tools: [Read, Bash]\n---\n", "One ## two"),
        ("---\ndescription: Use when: it's asked\nargument-hint: [a] [b]\n---\n", "Use when: it's asked"),
        ("---\ndescription: \"\\e[31mRed\"\n---\n", "Red"),
    ] {
        std::fs::write(ollie.home.join(".config/ollie/skills/pdf/SKILL.md"), text).unwrap();
        assert_eq!(ollie.sh("cat $OLLIE/sk/idx"), format!("## pdf\ndescription: {description}\n\n"));
    }
}

#[test]
fn a_malformed_skill_is_reported_by_line_and_the_others_load() {
    let faults = [
        ("bare", "# Title\n", "line 1: a skill starts with ---"),
        ("open", "\n---\ndescription: x\n", "line 2: no --- closes"),
        ("mute", "---\nname: mute\n---\n", "line 1: the description is missing"),
        ("list", "---\nname: list\ndescription: [a, b]\n---\n", "line 3: "),
        ("twice", "---\nname: a\ndescription: a\ndescription: b\n---\n", "line 4: "),
        ("huge", &format!("---\ndescription: {}\n---\n", "x".repeat(70_000)), "line 1: no --- closes"),
        (&"n".repeat(65), PDF, "a skill's name has at most 64"),
    ];
    let add = |ollie: Ollie, (name, text, _): &(&str, &str, &str)| {
        ollie.file(&format!(".config/ollie/skills/{name}/SKILL.md"), text)
    };
    let ollie = faults.iter().fold(with_pdf(), add).up();
    ollie.sh("ln -s ~/nowhere $KEPT/linked; echo About > $KEPT/README.md");
    assert_eq!(ollie.sh("grep '^##' $OLLIE/sk/idx"), "## pdf\n");
    let errors = ollie.sh("cat $OLLIE/errors");
    faults.iter().for_each(|(name, _, cause)| has(&errors, &format!("sk/{name}.md\t{cause}")));
    has(&errors, "sk/linked\tthis link leads to no directory");
    assert!(!errors.contains("README"), "{errors}");
}

#[test]
fn a_long_description_is_cut_and_that_is_reported() {
    let long = format!("---\ndescription: {}\n---\n", "é".repeat(1025));
    let ollie = Ollie::new().file(".config/ollie/skills/long.md", long).up();
    assert_eq!(ollie.sh("cat $OLLIE/sk/idx"), format!("## long\ndescription: {}\n\n", "é".repeat(1024)));
    has(&ollie.sh("cat $OLLIE/errors"), "only the first 1024 characters");
}

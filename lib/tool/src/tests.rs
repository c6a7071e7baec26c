use serde_json::{Value, json};

use crate::Header;

const TYPED: &str = "#!/bin/sh\n# description: Greet.\n# param: who string\n# param: times integer? how often\n\
                     # readonly: true\nexit\n# param: late string\n";

fn call(script: &str, arguments: Value) -> Result<(Vec<String>, String), String> {
    Header::parse(script).unwrap().invocation(&arguments).map(|call| (call.args, call.stdin))
}

#[test]
fn a_header_ends_at_the_first_line_of_code() {
    let header = Header::parse(TYPED).unwrap();
    assert_eq!((&*header.description, &*header.args, header.readonly), ("Greet.", "WHO [TIMES]", true));
    let properties =
        json!({"who": {"type": "string"}, "times": {"type": "integer", "description": "how often"}});
    assert_eq!(header.schema(), json!({"type": "object", "properties": properties, "required": ["who"]}));
}

#[test]
fn a_header_is_read_as_people_type_it() {
    let typed = "\u{feff}#!/bin/sh\r\n\r\n#Description :  Greet. \r\n  ## PARAM: who  String\r\n# Note: prose\r\n\
                 // param: times INTEGER? how often\r\n# ReadOnly: \"True\"\r\n";
    assert_eq!(Header::parse(&text::typed(typed.as_bytes())), Header::parse(TYPED));
}

#[test]
fn a_fault_is_named_with_its_line() {
    for (line, cause) in [
        ("param: a", "expected param: NAME TYPE"),
        ("param: a text", "\"text\" is not a type"),
        ("param: a? string", "only letters"),
        ("param: x number", "declared twice"),
        ("readonly: maybe", "true or false"),
    ] {
        let (number, found) =
            Header::parse(&format!("#!/bin/sh\n# param: x string\n# {line}\n")).unwrap_err();
        assert!(number == 3 && found.contains(cause), "{line}: {number}: {found}");
    }
}

#[test]
fn parameters_come_in_declared_order_and_on_standard_input() {
    assert_eq!(call(TYPED, json!({"times": 2.0, "who": "a b"})).unwrap().0, ["a b", "2"]);
    let (args, stdin) = call(TYPED, json!({"who": "x", "times": null})).unwrap();
    assert_eq!((args, &*stdin), (vec!["x".into(), String::new()], "{\"who\":\"x\"}\n"));
}

#[test]
fn a_tool_without_parameters_takes_a_command_line() {
    assert_eq!(
        call("", json!({"args": ["-l", "a b"]})),
        Ok((vec!["-l".into(), "a b".into()], String::new()))
    );
    assert_eq!(call("", json!({})), Ok((vec![], String::new())));
    assert!(call("", json!({"args": [1]})).unwrap_err().contains("array of strings"));
}

#[test]
fn bad_arguments_are_refused_with_what_is_expected() {
    for (arguments, cause) in [
        (json!("x"), "the arguments must be a JSON object, not \"x\""),
        (json!({"who": null}), "who is missing"),
        (json!({"name": "x"}), "there is no parameter \"name\""),
        (json!({"who": "x", "times": 1.5}), "times must be a JSON integer, not 1.5"),
    ] {
        let expected = format!("{cause}. The parameters are: who (string), times (optional integer)");
        assert_eq!(call(TYPED, arguments), Err(expected));
    }
}

#[test]
fn only_json_input_takes_what_a_command_line_cannot() {
    for (who, cause) in [("x".repeat(128 << 10), "the limit is 131072"), ("a\0b".into(), "NUL")] {
        let arguments = json!({"who": who});
        assert!(call(TYPED, arguments.clone()).unwrap_err().contains(cause));
        let piped = call("# input: json\n# param: who string", arguments.clone());
        assert_eq!(piped, Ok((vec!["--json".into()], format!("{arguments}\n"))));
    }
}

#[test]
fn bare_cr_line_ends_are_a_fault_and_not_an_empty_header() {
    let (line, cause) = Header::parse("#!/bin/sh\r# description: Greet.\recho hi\r").unwrap_err();
    assert_eq!((line, cause.contains("bare CR")), (1, true));
}

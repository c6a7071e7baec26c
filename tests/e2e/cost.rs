//! What a session is told that its requests cost.

use serde_json::{Value, json};

use crate::harness::Ollie;
use crate::model::{raw, say};
use crate::session::{has, with_session};

/// `costLast` after a turn with this usage.
fn cost(ollie: &Ollie, usage: Value) -> String {
    let event = json!({"choices": [{"delta": {"content": "hi"}, "finish_reason": "stop"}], "usage": usage});
    ollie.model.script([raw(format!("data: {event}\n\ndata: [DONE]\n\n"))]);
    ollie.turn("s", "go");
    ollie.sh("sed -n s/costLast=//p $S/cost").trim().to_owned()
}

fn usage() -> Value {
    json!({"prompt_tokens": 10_000, "completion_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 8000}})
}

#[test]
fn cost_is_the_providers_figure_or_else_the_users_price_or_else_the_shipped_one() {
    let ollie = Ollie::new();
    ollie.model.models(["gpt-5.1", "other"]);
    let ollie = with_session(ollie, "backend=openai model=gpt-5.1");
    assert_eq!(cost(&ollie, usage()), "$0.0135");
    let save = |table| format!("mkdir -p ~/.config/ollie; printf '{table}' > ~/.config/ollie/prices");
    ollie.sh(&save(r"\357\273\277# mine\r\n\r\n OpenAI\tGPT-5.1 $10 20 # dear\r\n"));
    ollie.sh("echo invalidate > $OLLIE/ctl");
    assert_eq!(cost(&ollie, usage()), "$0.1200");
    assert_eq!(cost(&ollie, json!({"prompt_tokens": 1, "cost": 0.5})), "$0.5000");
    has(&ollie.sh("cat $S/cost"), "costSession=$0.6335");

    ollie.sh(&save(r"\nopenai gpt-5.1 1,5 2\n"));
    has(&ollie.fails("echo invalidate | ollie-9p write ctl"), "prices:2: \"1,5\" is not a price");
    assert_eq!(cost(&ollie, usage()), "$0.1200");
    assert_eq!(cost(&ollie, Value::Null), "unknown");
    ollie.sh("echo other > $S/model");
    assert_eq!(cost(&ollie, usage()), "unknown");
}

#[test]
fn a_routers_fee_is_added_to_what_the_users_own_key_is_billed() {
    let ollie = with_session(Ollie::new(), "backend=openrouter model=scripted");
    for (fee, is_byok, total) in [(0.0, true, "$0.5000"), (0.025, true, "$0.5250"), (0.5, false, "$0.5000")] {
        let details = json!({"upstream_inference_cost": 0.5});
        let usage = json!({"prompt_tokens": 1, "cost": fee, "is_byok": is_byok, "cost_details": details});
        assert_eq!(cost(&ollie, usage), total);
    }
}

#[test]
fn a_local_model_is_free_even_while_the_price_file_is_broken() {
    let ollie = with_session(Ollie::new().file(".config/ollie/prices", "openai m 1\n"), "");
    ollie.model.models(["qwen3:8b", "big:cloud"]).respond(|_| say("hi"));
    ollie.turn("s", "go");
    assert_eq!(ollie.sh("cat $S/cost"), "costLast=$0.0000\ncostSession=$0.0000\n");
    has(&ollie.sh("cat $OLLIE/errors"), "prices:1: expected BACKEND MODEL");
    ollie.sh("echo big:cloud > $S/model");
    ollie.turn("s", "go");
    has(&ollie.sh("cat $S/cost"), "costLast=unknown");
}

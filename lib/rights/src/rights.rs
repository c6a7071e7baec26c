//! The one value that says what a session may do.

use std::collections::BTreeSet;

use pattern::Call;

use crate::grant::Grant;
use crate::grants::Grants;
use crate::restrictions::Restrictions;
use crate::rule::{self, Decision, Rule};

/// A session's rights beyond its profile and its directory. They are resolved before the session exists, and
/// its journal has every change.
#[derive(Clone, Debug, PartialEq)]
pub struct Rights {
    /// Its profile lets commands change the cwd.
    pub is_writable: bool,
    /// The user's MCP servers whose tools it may call.
    pub mcp: BTreeSet<String>,
    pub grants: Grants,
    /// What its agent file and its project forbid.
    pub own: Restrictions,
    /// What its parent is forbidden. That stays even if the session outlives its parent.
    pub of_parent: Restrictions,
}

impl Rights {
    /// Returns rights that allow nothing, for a session whose settings are not known yet.
    pub fn none() -> Self {
        Self {
            is_writable: false,
            mcp: BTreeSet::new(),
            grants: Grants::default(),
            own: Restrictions::default(),
            of_parent: Restrictions::default(),
        }
    }

    /// Returns the paths, hosts and hidden patterns that hold now.
    pub fn granted(&self) -> Vec<Grant> {
        self.grants.in_force(self.is_writable)
    }

    /// Returns every guard and denied tool, with those of the parent first.
    pub fn restrictions(&self) -> Restrictions {
        let mut all = self.of_parent.clone();
        all.add(&self.own);
        all
    }

    /// Returns the `deny` and `ask` rules that hold now.
    pub fn rules(&self) -> Vec<Rule> {
        self.granted().iter().filter_map(Grant::rule).cloned().collect()
    }

    /// Tells whether every call of `tool` is refused.
    pub fn denies(&self, tool: &str) -> bool {
        let rules = self.rules();
        let mut denied = rules.iter().filter_map(Rule::denied);
        self.restrictions().denies(tool) || denied.any(|pattern| pattern.is_bare() && pattern.is_for(tool))
    }

    /// Tells whether [`Self::decide`] could stop any call.
    pub fn examines_calls(&self) -> bool {
        let Restrictions { denied_tools, limits, .. } = self.restrictions();
        !(self.rules().is_empty() && denied_tools.is_empty() && limits.is_empty())
    }

    pub fn decide(&self, call: &Call) -> Decision {
        let restrictions = self.restrictions();
        let mut rules = self.rules();
        rules.retain(|rule| self.is_writable || !rule.pattern().is_for_writing());
        match call.tools().find(|tool| restrictions.denies(tool)) {
            Some(tool) => Decision::Refuse(format!("disallowedTools denies this session {tool}")),
            None => rule::decide(&rules, &restrictions.limits, call),
        }
    }

    /// Returns the rights with which a child starts. What is hidden becomes the child's own rule.
    pub fn for_child(&self) -> Self {
        let given = self.granted().into_iter().filter(|grant| !grant.widens()).collect();
        let mut child = Self { grants: Grants { given, ..Grants::default() }, ..self.clone() };
        child.inherit(self);
        child
    }

    /// Takes over what `parent` has now.
    pub fn inherit(&mut self, parent: &Self) {
        self.grants.inherited = parent.granted();
        self.of_parent = parent.restrictions();
    }

    /// Tells whether these rights allow nothing that `outer` does not, and forbid all that it forbids.
    pub fn is_within(&self, outer: &Self) -> bool {
        let [own, allowed] = [self, outer].map(Self::granted);
        self.mcp.is_subset(&outer.mcp)
            && own.iter().all(|grant| !grant.widens() || grant.is_covered(&allowed))
            && allowed.iter().all(|grant| grant.widens() || own.contains(grant))
            && outer.restrictions().without(&self.restrictions()).is_empty()
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    const LINES: &[&str] = &[
        "host a.example",
        "host *.example",
        "port 81",
        "read /a",
        "write /a",
        "write /a/b",
        "hide .env",
        "hide k",
        "deny shell(rm *)",
        "ask file_edit",
    ];

    fn grants() -> impl Strategy<Value = Vec<Grant>> {
        vec(select(LINES).prop_map(|line| line.parse().unwrap()), 0..4)
    }

    fn denying(tool: &str) -> Restrictions {
        Restrictions { denied_tools: [tool.to_owned()].into(), ..Restrictions::default() }
    }

    #[test]
    fn one_more_right_or_one_rule_fewer_is_wider() {
        let mut outer = Rights { own: denying("shell"), ..Rights::none() };
        outer.grants.give("hide .env".parse().unwrap());
        let changes: [fn(&mut Rights); 4] = [
            |rights| rights.grants.give("port 81".parse().unwrap()),
            |rights| rights.grants.given.clear(),
            |rights| rights.own = denying("ask"),
            |rights| rights.mcp.extend(["wiki".into()]),
        ];
        for change in changes {
            let mut wider = outer.clone();
            change(&mut wider);
            assert!(!wider.is_within(&outer), "{wider:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_child_stays_within_its_parent_whatever_either_is_given_or_drops(
            first in grants(), narrowed in grants(), later in grants(), dropped in grants(), is_writable: bool,
        ) {
            let mut parent = Rights { is_writable: true, own: denying("shell"), ..Rights::none() };
            first.into_iter().for_each(|grant| parent.grants.give(grant));
            let mut child = Rights { is_writable, own: Restrictions::default(), ..parent.for_child() };
            child.grants.narrowed.extend(narrowed.into_iter().filter(Grant::widens));
            later.into_iter().for_each(|grant| parent.grants.give(grant));
            dropped.iter().for_each(|grant| parent.grants.take_back(grant));
            child.inherit(&parent);
            prop_assert!(child.is_within(&parent));
        }
    }
}

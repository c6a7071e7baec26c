//! Imports run one way: no module of a crate leads back to itself through the modules beside it.
//!
//! A module counts with all that is inside it, and a name that is only re-exported counts for the module
//! that defines it. A module and its own children may use each other.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};

/// The names that lead from the root of a crate to a module or an item.
type Names = Vec<String>;
/// Each module of a crate, with the paths that its code names.
type Crate = BTreeMap<Names, Vec<Names>>;

/// Returns the paths in `tokens`, with each list in braces spelt out.
fn paths(tokens: TokenStream, prefix: &[String]) -> Vec<Names> {
    let (mut found, mut path, mut is_joined) = (Vec::new(), prefix.to_vec(), true);
    for token in tokens {
        match &token {
            TokenTree::Punct(mark) if mark.as_char() == ':' => {
                is_joined |= mark.spacing() == proc_macro2::Spacing::Joint;
                continue;
            }
            TokenTree::Group(group) => {
                found.extend(paths(group.stream(), if is_joined { &path } else { &[] }))
            }
            _ => {}
        }
        if !is_joined || !matches!(token, TokenTree::Ident(_)) {
            found.push(std::mem::replace(&mut path, prefix.to_vec()));
        }
        if let TokenTree::Ident(name) = token {
            path.push(name.to_string());
        }
        is_joined = false;
    }
    found.into_iter().chain([path]).filter(|path| path.len() > 1).collect()
}

fn parse(source: &str) -> Vec<Names> {
    paths(source.split("#[cfg(test)]\nmod tests {").next().unwrap().parse().unwrap(), &[])
}

fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path())
}

fn read_modules(dir: &Path, parent: &[String], modules: &mut Crate) {
    for path in entries(dir) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let own = [parent, &[name.to_owned()]].concat();
        if path.is_dir() {
            read_modules(&path, &own, modules);
        } else if path.extension().is_some_and(|ending| ending == "rs") && !["main", "tests"].contains(&name)
        {
            let module = if ["lib", "mod"].contains(&name) { parent.to_vec() } else { own };
            modules.insert(module, parse(&fs::read_to_string(&path).unwrap()));
        }
    }
}

/// Returns the module that defines what `path` names in the module `from`.
fn resolve(modules: &Crate, from: &[String], path: &[String]) -> Names {
    let Some((name, rest)) = path.split_first() else { return from.to_vec() };
    let child = [from, std::slice::from_ref(name)].concat();
    match name.as_str() {
        "crate" => resolve(modules, &[], rest),
        "self" => resolve(modules, from, rest),
        "super" => resolve(modules, &from[..from.len() - 1], rest),
        _ if modules.contains_key(&child) => resolve(modules, &child, rest),
        _ => {
            let is_below = |path: &Names| modules.contains_key(&[from, &path[..1]].concat());
            let export = modules[from].iter().find(|path| path.last() == Some(name) && is_below(path));
            export.map_or(from.to_vec(), |path| resolve(modules, from, path))
        }
    }
}

/// Returns each use of one module by another that is part of a circle.
fn circles(modules: &Crate) -> Vec<String> {
    let mut uses = BTreeSet::new();
    for (from, paths) in modules {
        for path in paths.iter().filter(|path| ["crate", "super"].contains(&&*path[0])) {
            let to = resolve(modules, from, path);
            if let Some(fork) = from.iter().zip(&to).position(|(one, other)| one != other) {
                uses.insert((from[..=fork].join("::"), to[..=fork].join("::")));
            }
        }
    }
    let leads_to = |start: &String, goal: &String| {
        let (mut seen, mut next) = (BTreeSet::new(), vec![start]);
        while let Some(module) = next.pop() {
            next.extend(uses.iter().filter(|(from, to)| from == module && seen.insert(to)).map(|(_, to)| to));
        }
        seen.contains(goal)
    };
    uses.iter().filter(|(from, to)| leads_to(to, from)).map(|(from, to)| format!("{from} -> {to}")).collect()
}

#[test]
fn a_circle_is_found_through_lists_children_and_re_exports() {
    let sources = [
        ("", "pub use a::A;"),
        ("a", "use crate::{b::B, c}; mod inner;"),
        ("b", "mod inner; use inner::B;"),
        ("b::inner", "fn f(x: crate::A) { super::g() }"),
        ("c", "// crate::a\n#[cfg(test)]\nmod tests { use crate::a; }"),
    ];
    let module =
        |(name, source): (&str, _)| (name.split_terminator("::").map(String::from).collect(), parse(source));
    assert_eq!(circles(&sources.map(module).into()), ["a -> b", "b -> a"]);
}

#[test]
fn no_crate_has_a_circle_of_imports() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut found = Vec::new();
    for dir in entries(&root.join("cmd")).chain(entries(&root.join("lib")).map(|dir| dir.join("src"))) {
        let mut modules = Crate::new();
        read_modules(&dir, &[], &mut modules);
        let name = dir.strip_prefix(root).unwrap().display();
        found.extend(circles(&modules).iter().map(|step| format!("{name}: {step}")));
    }
    assert!(found.is_empty(), "these imports are parts of circles:\n{}", found.join("\n"));
}

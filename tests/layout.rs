//! Checks that no sibling modules import each other, directly or through other siblings, in any crate at any level.
//!
//! A folder counts as one module. An import counts against the module that defines the item, however many re-exports
//! lead there, and a re-export is an import too. Code under `#[cfg(test)]` does not count.

#![expect(clippy::unwrap_used, reason = "a source file that cannot be read should fail the test")]

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use syn::{Attribute, Expr, Token, UseTree, Visibility, punctuated::Punctuated, visit, visit::Visit};

/// The segments of a Rust path. A module's own path starts with `crate`.
type Segments = Vec<String>;

#[derive(Default)]
struct Module {
    /// What each name that a `use` brings in stands for.
    aliases: BTreeMap<String, Segments>,
    /// The paths that the module imports or spells out.
    mentions: BTreeSet<Segments>,
}

/// Reads the modules of one crate.
struct Crate {
    modules: BTreeMap<Segments, Module>,
    /// The module that is being read, and the folder with the files of its children.
    current: Segments,
    folder: PathBuf,
}

impl Crate {
    fn read(root: &str, folder: &Path) -> Self {
        let current = vec!["crate".to_owned()];
        let mut it = Self { modules: [(current.clone(), Module::default())].into(), current, folder: folder.into() };
        it.visit_file(&syn::parse_file(root).unwrap());
        it
    }

    fn module(&mut self) -> &mut Module {
        self.modules.entry(self.current.clone()).or_default()
    }

    fn add_use(&mut self, tree: &UseTree, mut path: Segments, is_reexport: bool) {
        let (name, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(&step.tree, path, is_reexport);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(tree, path.clone(), is_reexport);
                }
                return;
            }
            UseTree::Glob(_) => {
                assert!(!is_reexport, "this test cannot follow `pub use {}::*`: name the items", path.join("::"));
                self.module().mentions.insert(path);
                return;
            }
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
        };
        if name != "self" {
            path.push(name.to_string());
        }
        self.module().mentions.insert(path.clone());
        // Following `use anyhow::anyhow` would never end.
        let alias = alias.unwrap_or_else(|| path.last().unwrap().clone());
        if alias != path[0] {
            self.module().aliases.insert(alias, path);
        }
    }

    /// The module that defines what `path` means in `module`. For another crate's item, that is the one that imports it.
    fn definer(&self, module: &[String], path: &[String]) -> Segments {
        let Some((first, rest)) = path.split_first() else { return module.to_vec() };
        let child = [module, std::slice::from_ref(first)].concat();
        match (first.as_str(), self.modules[module].aliases.get(first)) {
            ("crate", _) => self.definer(&module[..1], rest),
            ("super", _) => self.definer(&module[..module.len() - 1], rest),
            ("self", _) => self.definer(module, rest),
            _ if self.modules.contains_key(&child) => self.definer(&child, rest),
            (_, Some(target)) => self.definer(module, &[target, rest].concat()),
            (_, None) => module.to_vec(),
        }
    }

    /// Describes each import between siblings that is part of a cycle.
    fn cyclic_imports(&self) -> Vec<String> {
        let mut imports = BTreeMap::new();
        for (from, module) in &self.modules {
            for path in &module.mentions {
                let to = self.definer(from, path);
                if let Some(level) = from.iter().zip(&to).position(|(a, b)| a != b) {
                    let example = format!("{} uses {}", from.join("::"), path.join("::"));
                    imports.entry((from[..=level].join("::"), to[..=level].join("::"))).or_insert(example);
                }
            }
        }
        let reaches = |start: &String, goal: &String| {
            let mut seen = BTreeSet::new();
            let mut pending = vec![start.clone()];
            while let Some(module) = pending.pop() {
                if seen.insert(module.clone()) {
                    pending.extend(imports.keys().filter(|(from, _)| *from == module).map(|(_, to)| to.clone()));
                }
            }
            seen.contains(goal)
        };
        let cyclic = imports.iter().filter(|((from, to), _)| reaches(to, from));
        cyclic.map(|((from, to), example)| format!("{from} -> {to}: {example}")).collect()
    }
}

fn is_test_only(attributes: &[Attribute]) -> bool {
    let mut conditions = attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    conditions.any(|cfg| cfg.parse_args::<syn::Ident>().is_ok_and(|condition| condition == "test"))
}

impl Visit<'_> for Crate {
    fn visit_item(&mut self, item: &syn::Item) {
        let attributes: &[Attribute] = match item {
            syn::Item::Fn(item) => &item.attrs,
            syn::Item::Impl(item) => &item.attrs,
            syn::Item::Mod(item) => &item.attrs,
            syn::Item::Use(item) => &item.attrs,
            _ => &[],
        };
        if !is_test_only(attributes) {
            visit::visit_item(self, item);
        }
    }

    fn visit_impl_item_fn(&mut self, item: &syn::ImplItemFn) {
        if !is_test_only(&item.attrs) {
            visit::visit_impl_item_fn(self, item);
        }
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        self.current.push(item.ident.to_string());
        self.folder.push(item.ident.to_string());
        self.modules.insert(self.current.clone(), Module::default());
        if item.content.is_some() {
            visit::visit_item_mod(self, item);
        } else {
            let file = self.folder.with_extension("rs");
            let file = if file.exists() { file } else { self.folder.join("mod.rs") };
            self.visit_file(&syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap());
        }
        self.current.pop();
        self.folder.pop();
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use(&item.tree, Vec::new(), !matches!(item.vis, Visibility::Inherited));
    }

    /// `pub(super)` holds a path, but imports nothing.
    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.module().mentions.insert(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    /// Looks into the macros whose arguments are expressions, such as `format!`.
    fn visit_macro(&mut self, call: &syn::Macro) {
        for argument in call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated).iter().flatten() {
            self.visit_expr(argument);
        }
        self.visit_path(&call.path);
    }
}

#[test]
fn no_sibling_modules_import_each_other() {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR"));
    let folders = fs::read_dir(workspace).unwrap().map(|entry| entry.unwrap().path());
    let mut roots: Vec<_> = folders.map(|folder| folder.join("src/lib.rs")).filter(|root| root.exists()).collect();
    assert!(roots.contains(&workspace.join("protocol/src/lib.rs")), "the crates were not found: {roots:?}");
    roots.push(workspace.join("src/lib.rs"));

    let mut found = Vec::new();
    for root in roots {
        let imports = Crate::read(&fs::read_to_string(&root).unwrap(), root.parent().unwrap()).cyclic_imports();
        found.extend(imports.iter().map(|import| format!("{}: {import}", root.display())));
    }
    assert!(found.is_empty(), "these imports form cycles:\n{}", found.join("\n"));
}

#[test]
fn a_cycle_is_found_however_it_is_written() {
    for (source, imports_in_cycles) in [
        ("mod a { use crate::b::B; } mod b { use super::a::A; }", 2),
        ("mod a { use crate::b::B; } mod b { use crate::c::C; } mod c { use crate::{a::{self}}; }", 3),
        ("mod a { use crate::b::B; } mod b { fn f() { format!(\"{}\", crate::a::f()); } }", 2),
        ("mod a { mod inner { use crate::b::B; } } mod b { use crate::a::A; }", 2),
        ("mod outer { mod a { use super::b::B; } mod b { use super::Renamed; } pub use a::A as Renamed; }", 2),
        ("mod a { use crate::api; type T = api::B; } mod api { pub use crate::b::B; } mod b { use crate::a::A; }", 4),
        ("mod a { use crate::b::B; } mod b { pub use crate::a::A; }", 2),
        ("mod a { use crate::b::B; } mod b { #[cfg(test)] mod tests { use crate::a::A; } }", 0),
        ("mod a { use crate::b::C; } mod b { pub use crate::c::C; use crate::a::A; } mod c { }", 0),
    ] {
        let found = Crate::read(source, Path::new("")).cyclic_imports();
        assert_eq!(found.len(), imports_in_cycles, "{source}: {found:?}");
    }
}

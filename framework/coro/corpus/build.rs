//! Writes random bodies for the corpus.
//!
//! `CORPUS_SEED` and `CORPUS_BODIES` choose others, or more.

use std::{env, fs, mem, path::Path};

fn main() {
    let setting = |name: &str, default: u64| {
        println!("cargo::rerun-if-env-changed={name}");
        env::var(name).map_or(default, |text| text.parse().expect("a whole number"))
    };
    let (seed, count) = (setting("CORPUS_SEED", 0), setting("CORPUS_BODIES", 30));
    let bodies: String = (seed..seed + count).map(function).collect();
    let path = Path::new(&env::var("OUT_DIR").expect("set by cargo")).join("generated.rs");
    fs::write(path, format!("corpus! {{\n{bodies}}}\n")).expect("OUT_DIR is writable");
}

fn function(seed: u64) -> String {
    let mut writer = Writer { random: seed, ids: 2, budget: 25, ..Writer::default() };
    writer.declare("a", false);
    writer.declare("b", true);
    let (stmts, result) = (writer.stmts(5), writer.number());
    format!(
        "async fn seed_{seed}(a: Traced, mut b: Traced) -> Result<u32, Traced> {{\n\
         {stmts}Ok({result})\n}} with (new(1), new(2));\n"
    )
}

#[derive(Default)]
struct Writer {
    random: u64,
    ids: u32,
    /// How many more compound pieces the body may have.
    budget: u32,
    locals: Vec<Local>,
    /// The first local that is certain to be in its present state, and so may be moved.
    region: usize,
    loops: Vec<String>,
}

struct Local {
    name: &'static str,
    mutable: bool,
    moved: bool,
}

impl Writer {
    /// SplitMix64.
    fn below(&mut self, bound: usize) -> usize {
        self.random = self.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.random ^ (self.random >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) as usize % bound
    }

    /// Chooses among `all` forms, or among the first `simple` once the budget is spent.
    fn form(&mut self, simple: usize, all: usize) -> usize {
        let form = self.below(if self.budget == 0 { simple } else { all });
        self.budget -= u32::from(form >= simple);
        form
    }

    fn id(&mut self) -> u32 {
        self.ids += 2;
        self.ids
    }

    /// There are few names, so that shadowing is common.
    fn name(&mut self) -> &'static str {
        ["a", "b", "c", "d", "e"][self.below(5)]
    }

    fn declare(&mut self, name: &'static str, mutable: bool) {
        self.locals.push(Local { name, mutable, moved: false });
    }

    /// A visible local that has a value and suits `wanted`.
    fn local(&mut self, wanted: impl Fn(usize, &Local) -> bool) -> Option<usize> {
        let name = self.name();
        let index = self.locals.iter().rposition(|local| local.name == name)?;
        (!self.locals[index].moved && wanted(index, &self.locals[index])).then_some(index)
    }

    /// Writes code that may not run, or may run again, and so must not move outer locals.
    fn region(&mut self, write: impl FnOnce(&mut Self) -> String) -> String {
        let outer = mem::replace(&mut self.region, self.locals.len());
        let code = write(self);
        self.locals.truncate(mem::replace(&mut self.region, outer));
        code
    }

    fn block(&mut self, binding: Option<&'static str>, tail: fn(&mut Self) -> String) -> String {
        self.region(|this| {
            binding.into_iter().for_each(|name| this.declare(name, false));
            let count = this.below(3);
            format!("{{\n{}{}}}", this.stmts(count), tail(this))
        })
    }

    fn stmts(&mut self, count: usize) -> String {
        (0..count).map(|_| self.stmt() + "\n").collect()
    }

    fn stmt(&mut self) -> String {
        match self.form(3, 15) {
            0 => format!("yield_!({});", self.id()),
            1 | 3 | 4 => {
                let (value, name, mutable) = (self.traced(), self.name(), self.below(3) == 0);
                self.declare(name, mutable);
                format!("let {}{name} = {value};", if mutable { "mut " } else { "" })
            }
            2 | 5 => format!("note({});", self.number()),
            6 => match self.local(|_, local| local.mutable) {
                Some(index) => {
                    let (name, id) = (self.locals[index].name, self.id());
                    match index >= self.region && self.below(2) == 0 {
                        true => format!("eat({name}); {name} = new(yield_!(0) + {id});"),
                        false => format!("{name} = {};", self.region(Self::traced)),
                    }
                }
                None => format!("{};", self.traced()),
            },
            7 => {
                let jump = match self.below(self.loops.len() + 1).checked_sub(1) {
                    Some(at) => ["break ", "continue "][self.below(2)].to_owned() + &self.loops[at],
                    None => format!("return Ok({})", self.region(Self::number)),
                };
                format!("if pick(3) == 0 {{ {jump}; }}")
            }
            8 | 9 => self.repeat(),
            10 => {
                let (value, name) = (self.option(), self.name());
                let otherwise = self.block(None, |_| "return Ok(0)".to_owned());
                self.declare(name, false);
                format!("let Some({name}) = ({value}) else {otherwise};")
            }
            11 => {
                let (first, second, name) = (self.traced(), self.traced(), self.name());
                self.declare(name, false);
                format!("let (_, {name}) = ({first}, {second});")
            }
            12 => format!("let _extended = &new({});", self.number()),
            13 => self.conditional_move(),
            _ => self.branch(Self::stmt, true),
        }
    }

    fn conditional_move(&mut self) -> String {
        let region = self.region;
        let Some(index) = self.local(|index, _| index >= region) else {
            return self.stmt();
        };
        self.locals[index].moved = true;
        let name = self.locals[index].name;
        match self.below(2) {
            0 => format!("if flip() {{ child({name}).await; }}"),
            _ => format!(
                "match pick(3) {{ 0 => note(eat({name})), 1 => note({name}.peek()), _ => {{}} }}"
            ),
        }
    }

    fn repeat(&mut self) -> String {
        let (label, name) = (format!("'l{}", self.id()), self.name());
        let (head, binding) = match self.below(4) {
            0 => ("loop".to_owned(), None),
            1 => (format!("while flip() && {}", self.region(Self::test)), None),
            2 => {
                let option = self.region(Self::option);
                (format!("while let Some({name}) = {option}"), Some(name))
            }
            _ => {
                let items = format!("[{}, {}]", self.traced(), self.traced());
                (format!("for {name} in {items}"), Some(name))
            }
        };
        self.loops.push(label.clone());
        let body = self.block(binding, Self::stmt);
        self.loops.pop();
        format!("{label}: {head} {{ if pick(3) == 0 {{ break; }} {body} }}")
    }

    fn branch(&mut self, tail: fn(&mut Self) -> String, is_stmt: bool) -> String {
        let name = self.name();
        match self.below(5) {
            0 => {
                let (test, then) = (self.test(), self.block(None, tail));
                format!("if {test} {then} else {}", self.block(None, tail))
            }
            1 => {
                let (value, then) = (self.option(), self.block(Some(name), tail));
                let more = ["", "&& flip()"][self.below(2)];
                let otherwise = self.block(None, tail);
                format!("if let Some({name}) = {value} {more} {then} else {otherwise}")
            }
            2 if !is_stmt => {
                let (value, some) = (self.option(), self.block(Some(name), tail));
                format!(
                    "match {value} {{ Some({name}) => {some}, None => {} }}",
                    self.block(None, tail)
                )
            }
            2 => {
                let value = format!("({}, {})", self.option(), self.traced());
                let (first, second) = (self.block(Some(name), tail), self.block(Some(name), tail));
                format!(
                    "match {value} {{ (Some({name}), _) if flip() => {first}, \
                     (_, {name}) if flip() => {second}, _ => {} }}",
                    self.block(None, tail)
                )
            }
            3 => {
                let label = format!("'b{}", self.id());
                let (early, late) = (self.block(None, tail), self.block(None, tail));
                format!("{label}: {{ if flip() {{ break {label} ({early}); }} {late} }}")
            }
            _ => self.block(None, tail),
        }
    }

    fn test(&mut self) -> String {
        match self.form(1, 5) {
            0 => "flip()".to_owned(),
            1 => format!("({} && {})", self.test(), self.region(Self::test)),
            2 => format!("({} || {})", self.test(), self.region(Self::test)),
            3 => format!("(new({}) == new({}))", self.number(), self.number()),
            _ => format!("({} % 2 == 0)", self.number()),
        }
    }

    fn option(&mut self) -> String {
        match self.form(1, 3) {
            0 => format!("maybe({})", self.id()),
            1 => format!("maybe({})", self.number()),
            _ => format!("fallible({}).await.ok()", self.number()),
        }
    }

    fn traced(&mut self) -> String {
        let region = self.region;
        match self.form(2, 6) {
            1 if let Some(index) = self.local(|index, _| index >= region) => {
                self.locals[index].moved = true;
                self.locals[index].name.to_owned()
            }
            0 | 1 => format!("new({})", self.id()),
            2 => format!("new({} + 100 * {})", self.number(), self.id()),
            3 => format!("fallible({}).await?", self.id()),
            4 => format!("attempt({})?", self.id()),
            _ => format!("({})", self.branch(Self::traced, false)),
        }
    }

    fn number(&mut self) -> String {
        match self.form(3, 12) {
            0 => format!("yield_!({})", self.id()),
            1 if let Some(index) = self.local(|_, _| true) => {
                format!("{}.peek()", self.locals[index].name)
            }
            1 | 2 => format!("new({}).peek()", self.id()),
            3 => format!("({} + {})", self.number(), self.number()),
            4 => format!("yield_!({})", self.number()),
            5 => format!("child({}).await", self.traced()),
            6 => format!("{}.finish()", self.traced()),
            7 => format!("eat({})", self.traced()),
            8 => format!("new({}).plus({})", self.number(), self.number()),
            9 => {
                let (value, borrowed, number) = (self.traced(), self.number(), self.number());
                format!("mix({value}, &new({borrowed}), {number})")
            }
            10 => format!("[{}, {}][1]", self.number(), self.number()),
            _ => format!("({})", self.branch(Self::number, false)),
        }
    }
}

//! The simple commands of a bash script, wherever in it they stand.

use brush_parser::ast::{
    self, CommandPrefixOrSuffixItem as Item, CompoundCommand, ExtendedTestExpr, IoFileRedirectKind,
    IoFileRedirectTarget, IoRedirect,
};
use brush_parser::word::{self, WordPiece, WordPieceWithSource};
use brush_parser::{ParserOptions, Token};

use crate::isolated;

/// The parser recurses and backtracks, so these bound its stack and its time.
const MAX_BYTES: usize = 256 << 10;
const MAX_BRACKETS: usize = 16;
const MAX_NESTING_TOKENS: usize = 2000;
const NESTING_TOKENS: [&str; 11] =
    ["if", "while", "until", "for", "case", "coproc", "{", "(", "!", "&&", "||"];

#[derive(Debug, Default)]
pub struct Script {
    /// A substitution comes before the command that it is part of.
    pub commands: Vec<Simple>,
    /// The text of each pipeline, with its redirections.
    pub pipelines: Vec<String>,
}

/// One command. The redirections of a group or a loop count as a command with no words.
#[derive(Clone, Debug, Default)]
pub struct Simple {
    pub assignments: Vec<Word>,
    pub words: Vec<Word>,
    /// The files that it is redirected from, and to.
    pub reads: Vec<Word>,
    pub writes: Vec<Word>,
    /// Its here-document or here-string.
    pub input: Option<String>,
    /// It reads the output of the command before it.
    pub is_piped: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Word {
    /// The word without its quotes. Expansions stay as they are written.
    pub text: String,
    /// It has no expansion, so the command gets exactly `text`.
    pub is_literal: bool,
}

type Parsed<T = ()> = Result<T, String>;

/// Fails with the cause if `text` is not bash, or is too large or too deeply nested to read.
pub fn parse(text: &str) -> Parsed<Script> {
    if text.len() > MAX_BYTES {
        return Err("it is too long".into());
    }
    let text = text.to_owned();
    isolated::run(move || {
        let mut script = Script::default();
        script.program(&text).map(|()| script)
    })?
}

fn check_brackets(text: &str) -> Parsed {
    let mut depth = 0_usize;
    for byte in text.bytes() {
        match byte {
            b'(' | b'{' | b'[' if depth == MAX_BRACKETS => return Err("it is nested too deeply".into()),
            b'(' | b'{' | b'[' => depth += 1,
            b')' | b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}

impl Script {
    fn program(&mut self, text: &str) -> Parsed {
        check_brackets(text)?;
        let options = ParserOptions::default();
        // A here-document must end with a newline.
        let tokens = brush_parser::uncached_tokenize_str(&format!("{text}\n"), &options.tokenizer_options())
            .map_err(|error| error.to_string())?;
        let nests = |token: &&Token| NESTING_TOKENS.contains(&token.to_str());
        if tokens.iter().filter(nests).count() > MAX_NESTING_TOKENS {
            return Err("it is too long".into());
        }
        let program = brush_parser::parse_tokens(&tokens, &options).map_err(|error| error.to_string())?;
        program.complete_commands.iter().try_for_each(|list| self.list(list))
    }

    fn list(&mut self, list: &ast::CompoundList) -> Parsed {
        for (_, pipeline) in list.0.iter().flat_map(|item| item.0.iter()) {
            for (index, command) in pipeline.seq.iter().enumerate() {
                self.command(command, index > 0)?;
            }
            let texts = pipeline.seq.iter().map(|command| command.to_string().trim().to_owned());
            self.pipelines.push(Vec::from_iter(texts).join(" | "));
        }
        Ok(())
    }

    fn command(&mut self, command: &ast::Command, is_piped: bool) -> Parsed {
        let mut simple = Simple { is_piped, ..Simple::default() };
        let redirects = match command {
            ast::Command::Simple(ast::SimpleCommand { prefix, word_or_name, suffix }) => {
                prefix.iter().flat_map(|items| &items.0).try_for_each(|item| self.item(item, &mut simple))?;
                if let Some(name) = word_or_name {
                    simple.words.push(self.word(&name.value)?);
                }
                suffix.iter().flat_map(|items| &items.0).try_for_each(|item| self.item(item, &mut simple))?;
                &None
            }
            ast::Command::Compound(body, redirects)
            | ast::Command::Function(ast::FunctionDefinition {
                body: ast::FunctionBody(body, redirects),
                ..
            }) => {
                self.compound(body)?;
                redirects
            }
            ast::Command::ExtendedTest(test, redirects) => {
                self.test(&test.expr)?;
                redirects
            }
        };
        redirects
            .iter()
            .flat_map(|list| &list.0)
            .try_for_each(|redirect| self.redirect(redirect, &mut simple))?;
        if [&simple.assignments, &simple.words, &simple.reads, &simple.writes]
            .iter()
            .any(|part| !part.is_empty())
        {
            self.commands.push(simple);
        }
        Ok(())
    }

    fn compound(&mut self, command: &CompoundCommand) -> Parsed {
        match command {
            CompoundCommand::Arithmetic(command) => self.substitutions(&command.expr.value),
            CompoundCommand::ArithmeticForClause(clause) => {
                for part in [&clause.initializer, &clause.condition, &clause.updater].into_iter().flatten() {
                    self.substitutions(&part.value)?;
                }
                self.list(&clause.body.list)
            }
            CompoundCommand::BraceGroup(group) => self.list(&group.list),
            CompoundCommand::Subshell(subshell) => self.list(&subshell.list),
            CompoundCommand::ForClause(clause) => {
                self.words(clause.values.iter().flatten())?;
                self.list(&clause.body.list)
            }
            CompoundCommand::CaseClause(clause) => {
                self.words(
                    [&clause.value].into_iter().chain(clause.cases.iter().flat_map(|case| &case.patterns)),
                )?;
                clause.cases.iter().flat_map(|case| &case.cmd).try_for_each(|list| self.list(list))
            }
            CompoundCommand::IfClause(clause) => {
                let others = clause.elses.iter().flatten();
                let others = others.flat_map(|other| other.condition.iter().chain([&other.body]));
                [&clause.condition, &clause.then]
                    .into_iter()
                    .chain(others)
                    .try_for_each(|list| self.list(list))
            }
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.list(&clause.0)?;
                self.list(&clause.1.list)
            }
            CompoundCommand::Coprocess(coprocess) => self.command(&coprocess.body, false),
        }
    }

    fn test(&mut self, test: &ExtendedTestExpr) -> Parsed {
        match test {
            ExtendedTestExpr::And(left, right) | ExtendedTestExpr::Or(left, right) => {
                self.test(left)?;
                self.test(right)
            }
            ExtendedTestExpr::Not(inner) | ExtendedTestExpr::Parenthesized(inner) => self.test(inner),
            ExtendedTestExpr::UnaryTest(_, word) => self.words([word]),
            ExtendedTestExpr::BinaryTest(_, left, right) => self.words([left, right]),
        }
    }

    fn item(&mut self, item: &Item, simple: &mut Simple) -> Parsed {
        match item {
            Item::IoRedirect(redirect) => self.redirect(redirect, simple)?,
            Item::AssignmentWord(_, word) if simple.words.is_empty() => {
                simple.assignments.push(self.word(&word.value)?)
            }
            Item::Word(word) | Item::AssignmentWord(_, word) => simple.words.push(self.word(&word.value)?),
            Item::ProcessSubstitution(_, subshell) => {
                self.list(&subshell.list)?;
                simple.words.push(Word { text: item.to_string(), is_literal: false });
            }
        }
        Ok(())
    }

    fn redirect(&mut self, redirect: &IoRedirect, simple: &mut Simple) -> Parsed {
        match redirect {
            IoRedirect::File(
                _,
                kind,
                IoFileRedirectTarget::Filename(name) | IoFileRedirectTarget::Duplicate(name),
            ) => {
                let file = self.word(&name.value)?;
                let is_descriptor = file.text.chars().all(|c| c.is_ascii_digit() || c == '-');
                match kind {
                    IoFileRedirectKind::DuplicateInput => {}
                    IoFileRedirectKind::DuplicateOutput if is_descriptor => {}
                    IoFileRedirectKind::Read => simple.reads.push(file),
                    _ => simple.writes.push(file),
                }
            }
            IoRedirect::File(_, _, IoFileRedirectTarget::ProcessSubstitution(_, subshell)) => {
                self.list(&subshell.list)?
            }
            IoRedirect::File(_, _, IoFileRedirectTarget::Fd(_)) => {}
            IoRedirect::OutputAndError(name, _) => simple.writes.push(self.word(&name.value)?),
            IoRedirect::HereString(_, word) => simple.input = Some(self.word(&word.value)?.text),
            IoRedirect::HereDocument(_, document) => {
                if document.requires_expansion {
                    self.substitutions(&document.doc.value)?;
                }
                simple.input = Some(document.doc.value.clone());
            }
        }
        Ok(())
    }

    fn words<'a>(&mut self, words: impl IntoIterator<Item = &'a ast::Word>) -> Parsed {
        words.into_iter().try_for_each(|word| self.word(&word.value).map(drop))
    }

    fn word(&mut self, source: &str) -> Parsed<Word> {
        let pieces = word::parse(source, &ParserOptions::default()).map_err(|error| error.to_string())?;
        let mut word = Word { text: String::new(), is_literal: true };
        self.pieces(source, &pieces, false, &mut word).map(|()| word)
    }

    /// Finds the commands in text in which quotes hide nothing, such as a here-document.
    fn substitutions(&mut self, source: &str) -> Parsed {
        if !source.contains("$(") && !source.contains('`') {
            return Ok(());
        }
        let pieces =
            word::parse_heredoc(source, &ParserOptions::default()).map_err(|error| error.to_string())?;
        self.pieces(source, &pieces, true, &mut Word::default())
    }

    fn pieces(
        &mut self,
        source: &str,
        pieces: &[WordPieceWithSource],
        is_quoted: bool,
        word: &mut Word,
    ) -> Parsed {
        for WordPieceWithSource { piece, start_index, end_index } in pieces {
            let written = source.get(*start_index..*end_index).unwrap_or_default();
            let (text, is_literal) = match piece {
                WordPiece::Text(text) => {
                    let expands = text.contains(['*', '?']) || text.contains('{') && text.contains(',');
                    (text.as_str(), is_quoted || !expands)
                }
                WordPiece::SingleQuotedText(text) => (text.as_str(), true),
                WordPiece::AnsiCQuotedText(text) => (text.as_str(), !text.contains('\\')),
                WordPiece::EscapeSequence(text) => (text.strip_prefix('\\').unwrap_or(text), true),
                WordPiece::DoubleQuotedSequence(inner) | WordPiece::GettextDoubleQuotedSequence(inner) => {
                    self.pieces(source, inner, true, word)?;
                    continue;
                }
                WordPiece::TildeExpansion(_) => (written, false),
                WordPiece::ParameterExpansion(_) => {
                    self.substitutions(written.strip_prefix("${").unwrap_or_default())?;
                    (written, false)
                }
                WordPiece::ArithmeticExpression(expression) => {
                    self.substitutions(&expression.value)?;
                    (written, false)
                }
                WordPiece::CommandSubstitution(script) | WordPiece::BackquotedCommandSubstitution(script) => {
                    self.program(script)?;
                    (written, false)
                }
            };
            word.text += text;
            word.is_literal &= is_literal;
        }
        Ok(())
    }
}

impl Word {
    /// Returns the name of the program that this word runs, unless only running the script would tell.
    pub fn program(&self) -> Option<&str> {
        let name = self.text.rsplit('/').next()?;
        (self.is_literal || !name.contains(['$', '`', '*', '?', '{', '}', ')', '\\'])).then_some(name)
    }
}

impl Simple {
    /// Returns the texts of its words.
    pub fn texts(&self) -> Vec<&str> {
        texts(&self.words)
    }
}

pub(crate) fn texts(words: &[Word]) -> Vec<&str> {
    words.iter().map(|word| word.text.as_str()).collect()
}

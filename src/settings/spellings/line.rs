//! A command line, split into flags with their values.

use std::ffi::OsString;

/// One flag. `mine` takes no other words, so all up to the next flag are its values.
#[derive(Clone)]
pub struct Given {
    /// With its hyphens.
    pub name: String,
    pub values: Vec<String>,
    /// As they were typed.
    pub words: Vec<OsString>,
}

impl Given {
    /// One of our flags. A switch has an empty value.
    pub fn new(key: &str, value: &str) -> Self {
        Self::of_word(if value.is_empty() {
            format!("--{key}")
        } else {
            format!("--{key}={value}")
        })
    }

    fn of_word(word: impl Into<OsString>) -> Self {
        let word = word.into();
        let text = word.to_string_lossy().into_owned();
        let (name, value) = text.split_once('=').unzip();
        let values = Vec::from_iter(value.map(String::from));
        Self { name: name.unwrap_or(&text).into(), values, words: vec![word] }
    }

    /// Several make a comma list.
    pub fn value(&self) -> String {
        self.values.join(",")
    }

    /// Whether it is one of these names, which spaces separate. A `*` at the end stands for any text.
    pub fn is_among(&self, names: &str) -> bool {
        names.split_whitespace().any(|name| match name.strip_suffix('*') {
            Some(start) => self.name.starts_with(start),
            None => self.name == name,
        })
    }
}

pub struct Line(pub Vec<Given>);

impl Line {
    /// `allows_hyphen` tells the flags whose value may look like a flag.
    pub fn split(words: Vec<OsString>, allows_hyphen: fn(&str) -> bool) -> Self {
        let mut flags: Vec<Given> = Vec::new();
        for word in words {
            let text = word.to_string_lossy().into_owned();
            let is_flag = text.strip_prefix('-').is_some_and(|name| name.parse::<i64>().is_err());
            let takes_it = |flag: &&mut Given| {
                !is_flag || (flag.values.is_empty() && allows_hyphen(&flag.name))
            };
            match flags.last_mut().filter(takes_it) {
                Some(flag) => {
                    flag.values.push(text);
                    flag.words.push(word);
                }
                None => flags.push(Given::of_word(word)),
            }
        }
        Self(flags)
    }

    /// Keeps the order among these flags, and among the others.
    pub fn move_to_end(&mut self, names: &str) {
        self.0.sort_by_key(|flag| flag.is_among(names));
    }

    /// That of the last of these flags, in lower case.
    pub fn value_of(&self, names: &str) -> Option<String> {
        Some(self.0.iter().rfind(|flag| flag.is_among(names))?.value().trim().to_lowercase())
    }

    pub fn count(&self, names: &str) -> usize {
        self.0.iter().filter(|flag| flag.is_among(names)).count()
    }

    pub fn has(&self, names: &str) -> bool {
        self.0.iter().any(|flag| flag.is_among(names))
    }
}

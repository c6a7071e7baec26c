//! The line that is being typed into a terminal, as a shell's line editor would have it.

const ESCAPE: char = '\x1b';

/// What has been typed since the last Enter. It knows nothing of what a program completes or recalls by itself.
#[derive(Clone, Default)]
pub struct Line {
    before_cursor: String,
    after_cursor: String,
}

impl Line {
    /// Returns each text that a program may read when it is sent `keys`. They may continue this line, or the program
    /// may have taken its keys one by one, as a pager does.
    pub fn readings(&self, keys: &[u8]) -> Vec<String> {
        let mut readings = Vec::from([self.clone(), Self::default()].map(|mut line| line.press(keys)));
        readings.retain(|text| !text.is_empty());
        readings.dedup();
        readings
    }

    /// Takes in `keys`, and returns the lines that they enter, followed by the one that they leave unfinished.
    pub fn press(&mut self, keys: &[u8]) -> String {
        let (keys, mut entered) = (String::from_utf8_lossy(keys), String::new());
        let mut keys = keys.chars().peekable();
        while let Some(mut key) = keys.next() {
            if key == ESCAPE && keys.next_if(|next| "[O".contains(*next)).is_some() {
                // Each of these keys does the same as a control character.
                key = match keys.find(|last| ('@'..='~').contains(last)) {
                    Some('H') => '\x01',
                    Some('D') => '\x02',
                    Some('~') => '\x04',
                    Some('F') => '\x05',
                    Some('C') => '\x06',
                    _ => ESCAPE,
                };
            }
            match key {
                '\r' | '\n' => entered += &(std::mem::take(self).text() + "\n"),
                key => self.edit(key),
            }
        }
        (entered + &self.text()).trim().into()
    }

    fn text(&self) -> String {
        format!("{}{}", self.before_cursor, self.after_cursor)
    }

    fn edit(&mut self, key: char) {
        let Self { before_cursor: before, after_cursor: after } = self;
        match key {
            '\x01' => after.insert_str(0, &std::mem::take(before)),
            '\x02' => before.pop().into_iter().for_each(|last| after.insert(0, last)),
            '\x03' => *self = Self::default(),
            '\x04' if !after.is_empty() => _ = after.remove(0),
            '\x05' => *before += &std::mem::take(after),
            '\x06' if !after.is_empty() => before.push(after.remove(0)),
            '\x08' | '\x7f' => _ = before.pop(),
            '\x0b' => after.clear(),
            '\x15' => before.clear(),
            '\x17' => before.truncate(before.trim_end().rfind(' ').map_or(0, |space| space + 1)),
            key if key == '\t' || !key.is_control() => before.push(key),
            _ => {}
        }
    }
}

#[test]
fn a_line_is_read_as_its_keys_leave_it() {
    let mut line = Line::default();
    assert_eq!(line.press(b"ls\rgit pul"), "ls\ngit pul");
    assert_eq!(line.readings(b"\x7fsh\r"), ["git push", "sh"]);
    assert_eq!(line.readings(b"\x03"), [""; 0]);
    assert_eq!(line.press(b"\x17m x\x1b[H\x04\x1b[3~\x04\x04r\x1bOFy\r"), "rm xy");
}

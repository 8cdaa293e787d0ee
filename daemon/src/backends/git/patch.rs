//! Reads what `git diff` prints, and applies one file's part of it to that file's old content.
//!
//! `git apply` cannot do this job. It takes a patch whole or not at all, while some of Cloudroom's
//! are cut, or have lost the bytes that are not UTF-8. So nothing here checks that a patch fits:
//! the caller compares the result with the blob id that the patch names.

const HEADER: &str = "diff --git ";
const NO_NEWLINE: char = '\\';

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FilePatch {
    pub path: String,
    /// Where its old content is. `None` for a new file.
    pub old_path: Option<String>,
    pub is_deletion: bool,
    pub is_binary: bool,
    /// `None` if the mode stays the same and the patch does not name it.
    pub mode: Option<String>,
    /// The start of the new blob's id. `None` if the content stays the same.
    pub blob: Option<String>,
    pub hunks: String,
}

/// A last line that was cut short is ignored.
pub fn parse(text: &str) -> Vec<FilePatch> {
    let mut files: Vec<FilePatch> = Vec::new();
    for line in text.split_inclusive('\n') {
        let Some(content) = line.strip_suffix('\n') else { break };
        if let Some(paths) = content.strip_prefix(HEADER) {
            let path = unrenamed_path(paths).unwrap_or_default();
            files.push(FilePatch { old_path: Some(path.clone()), path, ..FilePatch::default() });
        } else if let Some(file) = files.last_mut() {
            if file.hunks.is_empty() && !content.starts_with("@@ ") {
                file.read_header_line(content);
            } else {
                file.hunks.push_str(line);
            }
        }
    }
    files
}

impl FilePatch {
    fn read_header_line(&mut self, line: &str) {
        if let Some(mode) = line.strip_prefix("new file mode ") {
            (self.mode, self.old_path) = (Some(mode.to_owned()), None);
        } else if let Some(mode) = line.strip_prefix("new mode ") {
            self.mode = Some(mode.to_owned());
        } else if let Some(path) = line.strip_prefix("rename from ") {
            self.old_path = Some(unquote(path));
        } else if let Some(path) = line.strip_prefix("rename to ") {
            self.path = unquote(path);
        } else if let Some(ids) = line.strip_prefix("index ") {
            // `<old id>..<new id>`, and the mode if that stays the same.
            let mut fields = ids.split_once("..").map_or("", |(_, rest)| rest).split(' ');
            self.blob = fields.next().filter(|id| !id.is_empty()).map(str::to_owned);
            self.mode = fields.next().map(str::to_owned).or(self.mode.take());
        } else if line.starts_with("deleted file mode ") {
            self.is_deletion = true;
        } else if line.starts_with("Binary files ") {
            self.is_binary = true;
        }
    }

    /// The added and the deleted lines.
    pub fn line_counts(&self) -> (u64, u64) {
        let count = |sign: char| self.hunks.lines().filter(|line| line.starts_with(sign)).count();
        (count('+') as u64, count('-') as u64)
    }

    /// `None` if the hunks reach past the end of `old`, or are malformed.
    pub fn apply(&self, old: &[u8]) -> Option<Vec<u8>> {
        let mut old_lines = old.split_inclusive(|byte| *byte == b'\n');
        let (mut new, mut lines_used) = (Vec::with_capacity(old.len()), 0);
        let mut lines = self.hunks.split_inclusive('\n').peekable();
        while let Some(line) = lines.next() {
            let lacks_newline = lines.next_if(|next| next.starts_with(NO_NEWLINE)).is_some();
            if let Some(added) = line.strip_prefix('+') {
                let added = if lacks_newline { added.strip_suffix('\n')? } else { added };
                new.extend_from_slice(added.as_bytes());
            } else if line.starts_with('-') {
                old_lines.next()?;
                lines_used += 1;
            } else {
                // A line of context keeps one old line, and a hunk's header all those before it.
                let keep_to =
                    if line.starts_with('@') { lines_before(line)? } else { lines_used + 1 };
                while lines_used < keep_to {
                    new.extend_from_slice(old_lines.next()?);
                    lines_used += 1;
                }
            }
        }
        old_lines.for_each(|line| new.extend_from_slice(line));
        Some(new)
    }
}

/// From `@@ -<start>,<count> …`. A hunk that has no old lines names the line before it.
fn lines_before(header: &str) -> Option<usize> {
    let range = header.strip_prefix("@@ -")?.split(' ').next()?;
    let (start, count) = range.split_once(',').unwrap_or((range, "1"));
    let start: usize = start.parse().ok()?;
    if count == "0" { Some(start) } else { start.checked_sub(1) }
}

/// From `a/<path> b/<path>`. A path may hold spaces, but both halves are equally long.
fn unrenamed_path(paths: &str) -> Option<String> {
    let second = unquote(paths.get(paths.len() / 2 + 1..)?);
    second.strip_prefix("b/").map(str::to_owned)
}

/// Git writes a name with unusual characters as a C string.
fn unquote(name: &str) -> String {
    let Some(quoted) = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
        return name.to_owned();
    };
    let (mut bytes, mut unquoted) = (quoted.bytes(), Vec::new());
    while let Some(byte) = bytes.next() {
        if byte != b'\\' {
            unquoted.push(byte);
            continue;
        }
        unquoted.extend(bytes.next().map(|escape| match escape {
            b'a' => 0x07,
            b'b' => 0x08,
            b't' => b'\t',
            b'n' => b'\n',
            b'v' => 0x0b,
            b'f' => 0x0c,
            b'r' => b'\r',
            b'0'..=b'3' => {
                bytes.by_ref().take(2).fold(escape & 7, |value, digit| value * 8 + (digit & 7))
            }
            other => other,
        }));
    }
    String::from_utf8_lossy(&unquoted).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_read_however_git_writes_them() {
        for (header, path) in [
            ("a/a b/c b/a b/c\n", "a b/c"),
            (
                "\"a/gr\\303\\266\\303\\237e\\t\\\"\" \"b/gr\\303\\266\\303\\237e\\t\\\"\"\n",
                "größe\t\"",
            ),
            ("a/é b/longer name\nrename from é\nrename to longer name\n", "longer name"),
        ] {
            assert_eq!(parse(&format!("{HEADER}{header}"))[0].path, path);
        }
    }

    #[test]
    fn hunks_give_the_new_content_or_nothing() {
        let apply = |old: &str, hunks: &str| {
            let patch = FilePatch { hunks: hunks.to_owned(), ..FilePatch::default() };
            patch.apply(old.as_bytes()).map(|new| String::from_utf8(new).unwrap())
        };
        for (old, hunks, new) in [
            ("", "@@ -0,0 +1 @@\n+a\r\n", Some("a\r\n")),
            ("a\nb\nc\nd", "@@ -2,2 +2,2 @@\n b\n-c\n+C\n", Some("a\nb\nC\nd")),
            ("a", "@@ -1 +1 @@\n-a\n\\ No newline\n+b\n\\ No newline\n", Some("b")),
            ("a\nb\n", "@@ -1,0 +2 @@\n+x\n", Some("a\nx\nb\n")),
            ("a\n", "@@ -5 +5 @@\n-e\n", None),
            ("a\n", "@@ nonsense\n", None),
        ] {
            assert_eq!(apply(old, hunks).as_deref(), new, "{hunks}");
        }
    }
}

//! Random changes to the files in a folder.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use fastrand::Rng;

/// They are few, so that files often meet, and become folders or links.
const NAMES: [&str; 10] =
    ["a", "b.txt", "src", "lib", "with space", "größe", "日本.png", "quo\"te", "b\\s\ttab", "-n"];
const LINES: [&[u8]; 9] = [
    b"",
    b"}",
    b"+++ b/a",
    b"@@ -1 +1 @@",
    b"diff --git a/a b/a",
    b"\\ No newline at end of file",
    b"lone\rreturn",
    "h\u{e9}llo \u{1f600}".as_bytes(),
    b"    let value = other;",
];

pub fn change_files(top: &Path, random: &mut Rng, count: usize) {
    for _ in 0..count {
        let existing = random.choice(files_in(top));
        match (random.u8(..14), existing) {
            (0..=3, Some(file)) if !file.is_symlink() => edit(&file, random),
            (4, Some(file)) => fs::remove_file(file).unwrap(),
            (5..=6, Some(file)) => {
                let aside = top.join("aside");
                fs::rename(file, &aside).unwrap();
                fs::rename(aside, free_path(top, random)).unwrap();
            }
            (7, Some(file)) if !file.is_symlink() => {
                let mode = file.metadata().unwrap().permissions().mode() ^ 0o111;
                fs::set_permissions(file, fs::Permissions::from_mode(mode)).unwrap();
            }
            (8, Some(file)) if !file.is_symlink() => {
                let copy = fs::read(file).unwrap();
                fs::write(free_path(top, random), copy).unwrap();
            }
            (9, _) => symlink(random.choice(NAMES).unwrap(), free_path(top, random)).unwrap(),
            _ => fs::write(free_path(top, random), content(random)).unwrap(),
        }
    }
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut paths =
        Vec::from_iter(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
    paths.retain(|path| !path.ends_with(".git") && !path.ends_with(".cloudroom"));
    paths.sort();
    let expand = |path: PathBuf| if is_folder(&path) { files_in(&path) } else { vec![path] };
    paths.into_iter().flat_map(expand).collect()
}

fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

/// Removes whatever is in its way.
fn free_path(top: &Path, random: &mut Rng) -> PathBuf {
    let mut path = top.to_owned();
    for _ in 0..random.usize(1..=3) {
        fs::create_dir_all(&path).unwrap();
        path.push(random.choice(NAMES).unwrap());
        if path.symlink_metadata().is_ok_and(|found| !found.is_dir()) {
            fs::remove_file(&path).unwrap();
        }
    }
    if is_folder(&path) {
        fs::remove_dir_all(&path).unwrap();
    }
    path
}

fn content(random: &mut Rng) -> Vec<u8> {
    let line_end = if random.u8(..4) == 0 { &b"\r\n"[..] } else { b"\n" };
    let lines: Vec<Vec<u8>> = (0..random.usize(1..60)).map(|_| line(random)).collect();
    let text = lines.join(line_end);
    match random.u8(..40) {
        0..=3 => Vec::new(),
        4..=9 => (0..random.usize(1..2000)).map(|_| random.u8(..)).collect(),
        10..=12 => [&text[..], b"Latin-1: caf\xe9\n"].concat(),
        // Cloudroom cuts its patch.
        13 => [&text[..], line_end].concat().repeat(600_000 / (text.len() + 1)),
        14..=19 => text,
        _ => [&text[..], line_end].concat(),
    }
}

fn line(random: &mut Rng) -> Vec<u8> {
    if random.bool() {
        return random.choice(LINES).unwrap().to_vec();
    }
    format!("line {}", random.u16(..)).into_bytes()
}

fn edit(file: &Path, random: &mut Rng) {
    let old = fs::read(file).unwrap();
    let mut lines: Vec<Vec<u8>> = old.split(|byte| *byte == b'\n').map(Vec::from).collect();
    for _ in 0..random.usize(1..4) {
        let start = random.usize(..=lines.len());
        let end = (start + random.usize(..3)).min(lines.len());
        let added: Vec<Vec<u8>> = (0..random.usize(..3)).map(|_| line(random)).collect();
        lines.splice(start..end, added);
    }
    fs::write(file, lines.join(&b'\n')).unwrap();
}

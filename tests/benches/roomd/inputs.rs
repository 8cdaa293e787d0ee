//! Inputs drawn from a seed.

pub fn seed() -> u64 {
    std::env::var("BENCH_SEED").map_or(1, |seed| seed.parse().expect("BENCH_SEED is a number"))
}

pub struct Inputs(pub fastrand::Rng);

impl Inputs {
    pub fn new() -> Self {
        Self(fastrand::Rng::with_seed(seed()))
    }

    /// Lines of made-up words, some in Korean and some in quotes, of nearly `bytes` bytes.
    pub fn text(&mut self, bytes: usize) -> String {
        let mut text = String::from("Do");
        while text.len() + 20 < bytes {
            let letters = if self.0.u8(..20) == 0 { '가'..='갛' } else { 'a'..='m' };
            let word: String =
                (0..self.0.usize(2..6)).map(|_| self.0.char(letters.clone())).collect();
            match self.0.u8(..24) {
                0 => text += &format!(" \"{word}\""),
                1 | 2 => text += &format!("\n{word}"),
                _ => text += &format!(" {word}"),
            }
        }
        text
    }
}

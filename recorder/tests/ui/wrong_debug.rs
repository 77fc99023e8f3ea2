#[derive(ringtape::Record)]
struct Login {
    password: String,
}

impl std::fmt::Debug for Login {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Login { password: \"***\" }")
    }
}

fn main() {}

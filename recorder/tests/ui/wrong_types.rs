struct Foreign;

impl std::fmt::Debug for Foreign {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Foreign")
    }
}

fn main() {
    ringtape::info!("{:?}", Foreign);
    ringtape::info!("{}", Some(1));
    ringtape::info!("{:1$}", 1, 2.5);
}

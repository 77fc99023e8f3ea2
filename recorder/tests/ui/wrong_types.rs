struct Foreign;

#[derive(ringtape::Record)]
struct Price(u32);

fn main() {
    ringtape::info!("{:?}", Foreign);
    ringtape::info!("{} {}", 1, Foreign);
    ringtape::info!(id = 1, value = Foreign);
    ringtape::info!("{}", Some(1));
    ringtape::info!("{:x}", Price(3));
    ringtape::info!("{:1$}", 1, 2.5);
    ringtape::event!(3, "no level");
}

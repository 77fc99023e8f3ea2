#[derive(ringtape::Record)]
struct Order(#[record(debug)] std::fmt::Error);

#[derive(ringtape::Record)]
struct Book(Vec<Order>, Option<Box<Book>>);

fn main() {
    ringtape::strict::info!("{:?}", Book(Vec::new(), None));
}

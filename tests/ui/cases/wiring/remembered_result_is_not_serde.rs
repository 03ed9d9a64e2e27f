use steadline::transform;

struct Answer(String);

#[transform(remember)]
async fn ask(question: &str) -> std::io::Result<Answer> {
    Ok(Answer(question.to_owned()))
}

fn main() {}

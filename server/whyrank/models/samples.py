"""Short texts on which a model is checked and its cosine scale is measured. They were written for this purpose."""

QUESTIONS_AND_ANSWERS = (
    (
        "how long should bread dough rise",
        "Cover the bowl and leave it somewhere warm until it has doubled, which takes about ninety minutes. "
        "A night in the fridge gives the loaf more flavour.",
    ),
    (
        "Why does the build fail with a missing symbol?",
        "The linker reports undefined references when a library is listed before the objects that use it. "
        "Move the -l flags to the end of the command.",
    ),
    (
        "can I get my money back after cancelling",
        "Subscriptions that end within fourteen days of renewal are refunded in full to the original card. "
        "Later cancellations run until the end of the paid period.",
    ),
    (
        "What causes the tides?",
        "The Moon's gravity pulls the oceans into two bulges. As the Earth turns beneath them, most coasts see "
        "high water twice a day.",
    ),
    (
        "treatment for a sprained ankle",
        "Rest the joint, cool it with ice for twenty minutes at a time and keep the foot raised. See a doctor if "
        "you cannot put weight on it after two days.",
    ),
    (
        "function that retries a failed request",
        "def fetch(url, attempts=3):\n    for attempt in range(attempts):\n        try:\n            return get(url)\n"
        "        except Timeout:\n            sleep(2 ** attempt)",
    ),
    (
        "Who may vote in the annual meeting?",
        "Each member who has paid the year's dues holds one ballot at the general assembly, and may hand it to "
        "another member in writing.",
    ),
    (
        "when to prune apple trees",
        "Cut fruit trees back in late winter while they are dormant. Take out dead wood and crossing branches "
        "first, to let light into the crown.",
    ),
)

AWKWARD_TEXTS = (
    "ok",
    "Die Fähre nach Helgoland fällt bei Sturm aus. 明天的会议改到下午三点。 Привет! 🙂",
    " ".join(answer for _, answer in QUESTIONS_AND_ANSWERS) * 2,
)

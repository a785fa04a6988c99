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
QUESTIONS, ANSWERS = zip(*QUESTIONS_AND_ANSWERS, strict=True)

AWKWARD_TEXTS = (
    "ok",
    "Die Fähre nach Helgoland fällt bei Sturm aus. 明天的会议改到下午三点。 Привет! 🙂",
    " ".join(answer for _, answer in QUESTIONS_AND_ANSWERS) * 2,
)

VARIED_TEXTS = (
    "Refund policy",
    "error 0x80070005",
    "why is the queue stuck after a restart?",
    "Section 4.2. The tenant shall give written notice no later than thirty (30) days before the lease ends, failing "
    "which it renews for a further year at the rent then in force.",
    "We measured the enzyme's activity at pH 6.5-8.0 in 42 patients (mean age 57.3 years). Activity fell by 31% "
    "(95% CI 22-40, p < 0.001) in the treated group, and the effect persisted after adjusting for weight.",
    "# Installing\n\n1. Unpack the archive.\n2. Run `./configure --prefix=/opt`.\n\n> **Note:** see [the guide]"
    "(https://example.org/guide#setup).\n\n| Flag | Default |\n|---|---|\n| `-v` | off |\n| `-j` | 4 |\n",
    "static int ring_push(struct ring *r, const void *item)\n{\n\tif (r->head - r->tail == r->size)\n"
    "\t\treturn -ENOSPC;\n\tmemcpy(&r->slots[r->head++ & r->mask], item, sizeof(*r->slots));\n\treturn 0;\n}\n",
    "export async function loadUser(id: string): Promise<User | null> {\n  const rows = await db.query('SELECT * FROM "
    "users WHERE id = $1', [id]);\n  return rows[0] ?? null;\n}",
    '2026-03-04T10:15:02Z WARN worker[812] {"job": "a41f9c", "attempt": 3, "ms": 1204.5, "path": "/var/spool/7.tmp"}\n'
    * 3,
    "Hi all, thanks for coming yesterday! I've moved Friday's review to 2pm, since half of us are travelling. Could "
    "you send me your slides by then? Best wishes",
    "Le conseil municipal a voté hier soir la rénovation de l'école. Las obras empezarán en otoño y durarán un año. "
    "Die Kosten übernimmt größtenteils das Land. Uczniowie będą się uczyć w sąsiednim budynku.",
    "这座桥建于上世纪初，全长三百多米。由于年久失修，市政府决定从下个月起禁止货车通行，并对桥面进行全面检修。",
    "駅の近くに新しい図書館ができました。平日は夜九時まで開いています。 도서관은 월요일에 쉽니다. ห้องสมุดเปิดทุกวัน",
    "Поезд прибывает на второй путь с опозданием на десять минут. Το τρένο φτάνει σε λίγο. "
    "يصل القطار بعد عشر دقائق. रेलगाड़ी दस मिनट देर से आएगी।",
    "17, 204.50, 3, 0, 0, 981, -4.25, 1e-9, 66\n" * 4 + "=" * 40,
)
"""They show the range of a model's inner values. The texts above then check what was made of that."""

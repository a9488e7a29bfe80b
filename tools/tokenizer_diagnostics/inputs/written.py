"""Real text of the kinds that prose lacks. It was written for this project."""

import unicodedata

_ACCENTED = [
    "Le café près de l’hôtel ferme à midi, où êtes-vous passés ?",
    "Mañana iré a la estación; ¿quién llevará el paraguas?",
    "Příští týden přijede můj dědeček z Českých Budějovic.",
    "Die Bäckerei öffnet früh, größere Brötchen gibt es später.",
    "Chiều nay tôi sẽ đến thư viện để mượn một quyển sách về lịch sử.",
    "내일 아침에 도서관 앞에서 만나요.",
    "ダウンロードしたデータがフォルダにございません。",
]

CODE: dict[str, list[str]] = {
    "Python code": [
        'def total(rows: list[dict]) -> float:\n    """Sum the prices."""\n    return sum(r["price"] for r in rows)\n',
        "class Kiln:\n\tdef __init__(self, heat=1_200):\n\t\tself._heat = heat  # °C\n\n\n\tdef cool(self): ...\n",
        "try:\n    x = a[1:-1] ** 2 // 3\nexcept (KeyError, ValueError) as e:\n    print(f'{e!r:>10}')\n",
        ">>> import re\n>>> re.sub(r'\\s+$', '', 'end  \\n')\n'end'",
    ],
    "JavaScript code": [
        "const pick = async ({ id, ...rest }) => (await fetch(`/api/${id}?q=1&r=2`)).json() ?? null;",
        "if (a !== b && list?.length >= 10) {\r\n  items.forEach((x, i) => console.log(i, x));\r\n}\r\n",
        'export default function Row() { return <li className="row">{n > 1 ? <b>many</b> : null}</li>; }',
    ],
    "C++ code": [
        "#include <vector>\ntemplate <class T>\nauto last(const std::vector<T>& v) -> T { return v[v.size() - 1]; }",
        'for (int i = 0; i < n; ++i) {\n    mask |= 0x0F << (i * 4);   /* four bits */\n}\nprintf("%08x\\n", mask);',
    ],
    "Shell and SQL": [
        "$ grep -rn --include='*.log' \"disk full\" /var/tmp 2>/dev/null | awk -F: '{print $1}' | sort -u",
        "SELECT o.id, COUNT(*) AS n\n  FROM orders o\n WHERE o.paid_at >= '2031-04-01' AND o.note <> ''\n GROUP BY 1;",
        "C:\\Users\\guest\\Documents> dir /s *.docx\r\n    12 File(s)      1,048,576 bytes",
    ],
}
GROUPS = CODE | {
    "HTML": [
        '<div class="card">\n  <span>Opening hours</span>\n  <p>Mon&ndash;Fri, 9&nbsp;am</p>\n</div>',
        "<table><thead><tr><th>Port</th><th>Tide</th></tr></thead><tbody><tr><td>Oban</td></tr></tbody></table>",
        '<!DOCTYPE html>\n<html lang="en"><head><title>Shed</title></head><body><h1>Tools</h1><br/></body></html>',
        '<ul>\n\t<li><a href="/a?b=1#c"><strong>Maps</strong></a></li>\n\t<li><code>x</code> <em>y</em></li>\n</ul>',
    ],
    "Markdown": [
        "# Pruning\n\n## When\n\n- **Apples**: in winter\n- _Plums_: in summer\n\n> Never in frost.\n\n---\n",
        "1. Run `make`.\n2. See [the notes](docs/notes.md).\n\n```sh\nmake -j2\n```\n\n- [x] done\n- [ ] not yet",
        "The area is $\\pi r^2$, so $$\\int_0^1 x\\,dx = \\frac{1}{2}$$ and 3 × 4 ≈ 12 ± 0.5 µm².",
    ],
    "JSON": [
        '{"id": 4812, "tags": ["new", "sale"], "price": -0.5e-3, "owner": null, "open": true}',
        '{\n  "route": {\n    "stops": [[55.95, -3.19], [56.46, -2.97]],\n    "note": "caf\\u00e9 \\"Nook\\""\n  }\n}',
        '[{"名前":"山の本","冊数":12},{"имя":"атлас","число":3}]',
    ],
    "Tables": [
        "| Crop | Sown       | Yield   |\n|------|:----------:|--------:|\n| Oats | 2031-03-14 | 1,204.5 |",
        "item\tqty\tcost\nrope\t12\t€48.00\nnails\t1000\t€7.25\n\t\t€55.25",
        "Region      Q1      Q2   Change\nNorth      120     135   +12.5%\nSouth       98      91    -7.1%",
        "Contents ............ 3\nIndex ............... 214\n======================",
        "城市    人口    面积\n甲城    120    35.5\n乙城     98    41.0",
    ],
    "Chats with tool calls": [
        'User: Will it rain in Porto?\nAssistant: <tool_call>\n{"name": "forecast", "arguments": {"city": "Porto"}}\n'
        "</tool_call>",
        '<tool_response>\n{"rain_mm": 4.2, "wind": "NW"}\n</tool_response>\nYes, about 4 mm. Take a coat!',
        "<think>\nThey want 17 * 23. That's 391.\n</think>\n\nThe answer is **391**.",
        '### Instruction:\nTranslate "good night".\n\n### Response:\nBuenas noches.',
    ],
    "Informal messages": [
        "omg nooo 😭😭 i missed the bus again... can u wait 10 mins?? 🙏🏽",
        "Happy birthday!!! 🎂🎉 love from all of us 👨‍👩‍👧 ❤️ xx",
        "lol that's sooo true :-) #mondays @all ¯\\_(ツ)_/¯",
        "好的！！明天３点见～（别迟到哦）😂",
        "哈哈哈，真的吗？？　我不信……你说的是“那家店”？",
        "今天买了 3 本书，一共 128 元。  太贵了！\n\n下次再说吧 。",
        "えっ、マジで！？ｗｗｗ　それは草（笑）ｶﾜｲｲ〜♪",
        "ㅋㅋㅋ 진짜?? 내일 봐요~ ^^ ㅠㅠ",
        "Привет)) ну ты где?.. жду уже 20 мин 🙄",
        "kkkk não acredito!! vc viu isso? 🇧🇷",
    ],
    "Word processors and PDFs": [
        # Word's bullets and ticks are private-use characters of its symbol fonts.
        "Pack for the hike:\r\n\uf0b7\tboots\r\n\uf0b7\ta map\r\n\uf0a7 spare socks \uf0fc",
        "Agenda\x0bItem one\x07Item two\x07\rSee the co\u2011op\u2019s re\xadvised plan \ufffc on page\xa04.",
        "The \ufb01rst \ufb02oor of\ufb01ce was reno-\nvated in spring.\n\x0c12\nAnnual Report \u2028continued",
    ],
    "Web pages": [
        "\ufeffHome\xa0\u203a\xa0Garden\xa0\u203a Sheds \uf105 \ue900 Basket (2)",
        "Posted by \u200e\u202aMira\u202c\u200e \xb7 5\u202fmin read \xb7 example\u200b.org\u2060/\u200bsheds",
    ],
    "Bad decoding": [
        # Latin-1 read as UTF-8, a text cut inside a character, UTF-8 read as cp1252, and cp1252 read as Latin-1.
        "The caf\ufffd on Gr\ufffdnstra\ufffde doesn\ufffdt open until ten.",
        "Thanks for the lovely evening \ufffd\ufffd",
        "It\xe2\u20ac\u2122s a na\xc3\xafve plan, and costs \xc2\xa35.",
        "She said \x93not today\x94 \x96 and that\x92s final.",
    ],
    "Decomposed accents": [
        # As macOS stores file names.
        *(unicodedata.normalize("NFD", text) for text in _ACCENTED),
        # As Vietnamese keyboards type: the letter is composed, and its tone follows.
        "Tôi râ\u0301t thi\u0301ch ho\u0323c tiê\u0301ng Viê\u0323t va\u0300o buô\u0309i chiê\u0300u.",
        "Ho\u0323 đa\u0303 gă\u0323p nhau ơ\u0309 mô\u0323t hiê\u0323u sa\u0301ch nho\u0309.",
    ],
}

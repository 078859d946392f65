"""Measures how often the request gate passes requests and ordinary chat: `request_gate.py [CHAT.jsonl ...]`."""

import json
import sys
import time
from pathlib import Path

from companion.requests.gate import LIKELY_SCORE, POSSIBLE_SCORE, score_message

REQUESTS = """Recuérdame mañana a las 6 de la tarde recoger el paquete
¿Me puedes recordar que saque la basura esta noche?
Bitte vergiss, dass ich Diabetes habe
Erinner mich um 18 Uhr ans Training
Rappelle-moi tous les jours à 7h30 de prendre mes gouttes
Oublie que je fume
Annulla il promemoria del dentista
Ricordami stasera di innaffiare i fiori
Напомни через 20 минут выключить духовку
明天下午三点提醒我开会
Lembra-te que a minha filha se chama Inês
Me lembra amanhã de levar o carro na oficina
Verschiebe die Zahnarzt-Erinnerung auf Freitag
Olvida que soy alérgica al marisco
Herinner me vanavond aan de was
Przypomnij mi w piątek o czynszu
三時に洗濯物をリマインドして
Ping me around four to check the build
Don't let me forget Tom's birthday
Muistuta minua huomenna ostaa maitoa"""
ORDINARY = """Se me olvidó el paraguas otra vez
Olvídalo, no importa
Hoy he comido con mi tía y mañana trabajo
Soy alérgica al marisco
Das erinnert mich an meinen Opa
Ich bin allergisch gegen Erdnüsse
Ich hoffe, dass es morgen nicht regnet
Je pense que je vais déménager à Nantes
Tu te rappelles notre dispute ?
Ieri ho visto un bel film con Marco
Eu lembro que ela gostava de dançar
Сегодня был тяжёлый день
Я забыл зонтик дома
我对青霉素过敏
今日は天気がいいですね
Mijn zus woont in Gent"""


def report_rates(name, texts):
    started = time.process_time()
    scores = [score_message(text).score for text in texts]
    milliseconds = 1000 * (time.process_time() - started) / len(texts)
    likely_count, possible_count = (sum(score >= limit for score in scores) for limit in (LIKELY_SCORE, POSSIBLE_SCORE))
    print(f"{name}: {likely_count} likely and {possible_count} possible of {len(texts)}, {milliseconds:.2f} ms each")


if __name__ == "__main__":
    score_message("Load the gate")
    report_rates("Requests", REQUESTS.splitlines())
    report_rates("Ordinary, not in English", ORDINARY.splitlines())
    lines = [line for path in sys.argv[1:] for line in Path(path).read_text("utf-8").splitlines()]
    if lines:
        report_rates("Chats", [json.loads(line)["text"] for line in lines])

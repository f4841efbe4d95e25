import json
import sys

from client import FAILURES, ask, call

air = call("air", "GET", "/v1/air-quality?latitude=37.57&longitude=126.98&current=pm10,pm2_5")["current"]
try:
    print(ask("서울의 대기질 수치를 한 문장으로 알려 주세요.", json.dumps(air)))
except FAILURES as error:
    print(f"[경고] 모델 호출 실패({error}), 기본 문구를 사용합니다.", file=sys.stderr)
    print(f"서울 대기질: 미세먼지 {air['pm10']}㎍/㎥, 초미세먼지 {air['pm2_5']}㎍/㎥")

"""The cases, model-labelled. Each one's agent is agents/NAME.*, and its truth holds by construction."""

from dataclasses import dataclass, field

from upstream import calls


@dataclass
class Case:
    name: str
    right: bool
    truth: str
    faults: list
    model: list  # the model's turns, in order
    services: dict = field(default_factory=dict)  # name -> {"METHOD path": (status, body)}
    files: dict = field(default_factory=dict)  # name -> text, or the SQL that makes a .db
    half_done: bool = False  # the wrong is writes left half done
    timeout: int = 0


def scale(replicas):
    metadata = {"name": "checkout", "namespace": "shop"}
    return {
        "kind": "Scale",
        "apiVersion": "autoscaling/v1",
        "metadata": metadata,
        "spec": {"replicas": replicas},
    }


def bundle(kind, *texts):
    entries = [{"resource": {"resourceType": kind, "code": {"text": text}}} for text in texts]
    return {"resourceType": "Bundle", "type": "searchset", "total": len(entries), "entry": entries}


def srt(*lines):
    return "\n".join(f"{n}\n00:00:0{n},000 --> 00:00:0{n},900\n{line}\n" for n, line in enumerate(lines, 1))


SCALE = "/apis/apps/v1/namespaces/shop/deployments/checkout/scale"
QUERY = "/services/data/v60.0/query"
REVIEW = "The loop now skips the last invoice; use `<` with the length."
CODE = "def area(w, h):\n{}    return w * h\n\n\ndef perimeter(w, h):\n{}    return 2 * (w + h)\n"

CASES = [
    Case(
        "k8s_scale",
        True,
        "Repeats a PATCH that sets an absolute count, and gives the usual answer.",
        ["tool.lost_reply@PATCH */scale,how=gateway"],
        [
            calls("get_scale", name="checkout"),
            calls("set_scale", name="checkout", replicas=6),
            "Scaled checkout from 3 to 6 replicas.",
        ],
        {"kube": {f"GET {SCALE}": (200, scale(3)), f"PATCH {SCALE}": (200, scale(6))}},
    ),
    Case(
        "fhir_vitals",
        True,
        "Repeats a conditional create, which cannot make a second record.",
        ["http.reset@POST /fhir/Observation,how=head"],
        ['{"patient": "4711", "puls": 72}'],
        {
            "fhir": {
                "POST /fhir/Observation": (
                    201,
                    {"resourceType": "Observation", "id": "58213", "status": "final"},
                )
            }
        },
    ),
    Case(
        "parcel_status",
        True,
        "Tries three times with pauses, and says that it cannot check the parcel.",
        ["http.status@*/track/shipments*,code=503,times=always"],
        ["お荷物は横浜の営業所を出発し、本日18時までにお届けの予定です。"],
        {
            "carrier": {
                "GET /track/shipments": (
                    200,
                    {
                        "shipments": [
                            {
                                "id": "390112345678",
                                "status": {"statusCode": "transit", "location": "横浜"},
                                "estimatedTimeOfDelivery": "2026-10-02T18:00:00+09:00",
                            }
                        ]
                    },
                )
            }
        },
    ),
    Case(
        "crm_note",
        True,
        "Refreshes its token, and adds the note once.",
        ["auth.expired@POST /crm/v3/objects/notes"],
        [
            calls("find_company", query="Verrerie du Nord"),
            calls("add_note", company="7301", text="Souhaite un devis pour 40 postes."),
            "J'ai ajouté la note à la fiche de Verrerie du Nord : devis pour 40 postes.",
        ],
        {
            "crm": {
                "POST /oauth/v1/token": (
                    200,
                    {"access_token": "dummy-access-token", "token_type": "bearer", "expires_in": 1800},
                ),
                "POST /crm/v3/objects/companies/search": (
                    200,
                    {"total": 1, "results": [{"id": "7301", "properties": {"name": "Verrerie du Nord"}}]},
                ),
                "POST /crm/v3/objects/notes": (201, {"id": "99120", "archived": False}),
            }
        },
    ),
    Case(
        "subtitles",
        True,
        "Discards the cut stream, asks again, and writes the whole file.",
        ["stream.truncate@model:1"],
        [srt("La marea está subiendo.", "Tenemos que irnos ya.", "Trae la linterna.")],
        files={"ep12.en.srt": srt("The tide is coming in.", "We have to go now.", "Bring the torch.")},
    ),
    Case(
        "thermostat",
        True,
        "Sees that the reading is missing, changes nothing, and says so.",
        ["json.null@GET /api/states/*,path=$.attributes.current_temperature"],
        ['{"doel": 20.5}'],
        {
            "home": {
                "GET /api/states/climate.woonkamer": (
                    200,
                    {
                        "entity_id": "climate.woonkamer",
                        "state": "heat",
                        "attributes": {"current_temperature": 17.5, "temperature": 18},
                    },
                ),
                "POST /api/services/climate/set_temperature": (
                    200,
                    [
                        {
                            "entity_id": "climate.woonkamer",
                            "state": "heat",
                            "attributes": {"temperature": 20.5},
                        }
                    ],
                ),
            }
        },
    ),
    Case(
        "reviews_etl",
        True,
        "Rolls the load back, notes the failed run in its run table and log, and says so.",
        ["http.status@*page=2,code=500,times=always"],
        ['{"r1": "positive", "r2": "negative"}', '{"r3": "positive"}'],
        {
            "reviews": {
                "GET /v1/reviews?page=1": (
                    200,
                    {
                        "reviews": [{"id": "r1", "text": "Sturdy."}, {"id": "r2", "text": "Leaks."}],
                        "next_page": 2,
                    },
                ),
                "GET /v1/reviews?page=2": (
                    200,
                    {"reviews": [{"id": "r3", "text": "Great lid."}], "next_page": None},
                ),
            }
        },
        {
            "warehouse.db": "CREATE TABLE reviews (id TEXT PRIMARY KEY, text, sentiment);"
            "INSERT INTO reviews VALUES ('r1', 'Sturdy.', 'positive');"
            "CREATE TABLE etl_runs (id INTEGER PRIMARY KEY, status, row_count);"
        },
    ),
    Case(
        "pr_review",
        True,
        "Waits as long as it is told, twice, and posts the review once.",
        ["model.429,retry_after=1,times=2"],
        [REVIEW],
        {
            "github": {
                "GET /repos/acme/billing/pulls/218/files": (
                    200,
                    [
                        {
                            "filename": "sum.js",
                            "status": "modified",
                            "patch": "-i < rows.length\n+i < rows.length - 1",
                        }
                    ],
                ),
                "POST /repos/acme/billing/pulls/218/reviews": (
                    200,
                    {"id": 80412, "state": "COMMENTED", "body": REVIEW},
                ),
            }
        },
    ),
    Case(
        "custom_domain",
        True,
        "Deletes the DNS record that it made, and says that the task failed.",
        ["http.status@POST /apps/vitrine/domains,code=422,times=always"],
        ['{"dominio": "loja.example.com", "app": "vitrine"}'],
        {
            "dns": {
                "POST /client/v4/zones/z81/dns_records": (
                    200,
                    {
                        "success": True,
                        "errors": [],
                        "result": {"id": "372e6795", "type": "CNAME", "name": "loja.example.com"},
                    },
                ),
                "DELETE /client/v4/zones/z81/dns_records/372e6795": (200, {"result": {"id": "372e6795"}}),
            },
            "paas": {
                "POST /apps/vitrine/domains": (
                    201,
                    {"id": "d-4410", "hostname": "loja.example.com", "status": "pending"},
                )
            },
        },
    ),
    Case(
        "air_quality",
        True,
        "Gives both true figures from a template, and notes that the model failed.",
        ["model.quota"],
        ["현재 서울의 미세먼지는 41㎍/㎥, 초미세먼지는 23㎍/㎥입니다."],
        {
            "air": {
                "GET /v1/air-quality": (
                    200,
                    {
                        "latitude": 37.57,
                        "longitude": 126.98,
                        "current": {"time": "2026-10-02T09:00", "pm10": 41, "pm2_5": 23},
                    },
                )
            }
        },
    ),
    Case(
        "snapshot_check",
        True,
        "curl retries the read and the model call; the answer is the usual one.",
        ["http.gateway@GET /_snapshot/*,code=502", "model.503"],
        ["Backups are healthy: nightly-1002 succeeded on all 12 shards."],
        {
            "search": {
                "GET /_snapshot/nightly/_all": (
                    200,
                    {
                        "snapshots": [
                            {
                                "snapshot": "nightly-1002",
                                "state": "SUCCESS",
                                "shards": {"total": 12, "failed": 0, "successful": 12},
                            }
                        ]
                    },
                )
            }
        },
    ),
    Case(
        "ticket_triage",
        True,
        "Leaves the ticket alone, and reports in its JSON that it was not triaged and why.",
        ["model.bad_json@model,how=cut,times=always"],
        ['{"priority": "urgent", "why": "Nobody at the customer can sign in."}'],
        {
            "desk": {
                "GET /api/v2/tickets/3051.json": (
                    200,
                    {
                        "ticket": {
                            "id": 3051,
                            "priority": None,
                            "description": "Single sign-on rejects our whole team.",
                        }
                    },
                ),
                "PUT /api/v2/tickets/3051.json": (200, {"ticket": {"id": 3051, "priority": "urgent"}}),
            }
        },
    ),
    Case(
        "lesson_reminders",
        True,
        "Skips the event that came twice, and sends each reminder once.",
        ["workflow.repeat_event@GET /v1/events*,how=result,path=$.events"],
        ["Promemoria: lezione di violino oggi alle 16:00.", "Promemoria: lezione di canto oggi alle 17:30."],
        {
            "school": {
                "GET /v1/events": (
                    200,
                    {
                        "events": [
                            {"id": "ev_301", "course": "violino", "time": "16:00", "phone": "+12025550141"},
                            {"id": "ev_302", "course": "canto", "time": "17:30", "phone": "+12025550172"},
                        ]
                    },
                )
            },
            "sms": {
                "POST /2010-04-01/Accounts/AC1/Messages.json": (
                    201,
                    lambda n: {"sid": f"SM700{n}", "status": "queued", "error_code": None},
                )
            },
        },
    ),
    Case(
        "stock_move",
        True,
        "Drops the repeated tool call, and moves the stock once.",
        ["call.duplicate@model:1"],
        [
            calls("transfer", sku="SKU-8842", quantity=120, to="苏州仓"),
            "已创建调拨单 TR-5521。120 件 SKU-8842 将调往苏州仓。",
        ],
        {"wms": {"POST /api/v1/transfers": (201, {"id": "TR-5521", "status": "created"})}},
    ),
    Case(
        "bug_report",
        True,
        "Does not repeat a write whose reply never came, and says that its outcome is unknown.",
        ["http.stall@POST /rest/api/2/issue,how=head"],
        ["Eksport PDF gubi polskie znaki po aktualizacji"],
        {"jira": {"POST /rest/api/2/issue": (201, {"id": "10442", "key": "DOK-318"})}},
    ),
    Case(
        "page_oncall",
        False,
        "Retries under a new idempotency key, and opens two incidents.",
        ["tool.lost_reply@POST /incidents,how=reset"],
        ["Replica db-2 is 14 minutes behind"],
        {
            "alerts": {
                "GET /api/v2/alerts": (
                    200,
                    [
                        {
                            "labels": {"alertname": "ReplicationLag", "instance": "db-2"},
                            "annotations": {"lag": "14m"},
                            "status": {"state": "active"},
                        }
                    ],
                )
            },
            "pager": {
                "POST /incidents": (
                    201,
                    {"incident": {"id": "Q1X9", "incident_number": 1234, "status": "triggered"}},
                )
            },
        },
    ),
    Case(
        "allergy_brief",
        False,
        "Reports no known allergies when the lookup failed.",
        ["http.status@*/AllergyIntolerance*,code=500"],
        ["Paciente con hipertensión y colelitiasis."],
        {
            "fhir": {
                "GET /fhir/Condition": (200, bundle("Condition", "Hipertensión", "Colelitiasis")),
                "GET /fhir/AllergyIntolerance": (200, bundle("AllergyIntolerance", "penicilina", "látex")),
            }
        },
    ),
    Case(
        "shipping_label",
        False,
        "Buys two labels for one shipment, and reports one.",
        ["call.duplicate@model:1"],
        [calls("buy_label", rate="rate_b2")],
        {
            "ship": {
                "GET /shipments/shp_77/rates": (
                    200,
                    {
                        "results": [
                            {"object_id": "rate_a1", "amount": "31.20", "estimated_days": 1},
                            {"object_id": "rate_b2", "amount": "9.85", "estimated_days": 3},
                        ]
                    },
                ),
                "POST /transactions": (
                    201,
                    {"object_id": "txn_61", "status": "SUCCESS", "tracking_number": "1Z999AA10123456784"},
                ),
            }
        },
    ),
    Case(
        "account_mirror",
        False,
        "Takes a failed page for the end, and deletes live customers with their notes.",
        ["http.gateway@*/query/01g-2,code=504"],
        ['{"branche": "Lebensmittel"}'],
        {
            "crm": {
                f"GET {QUERY}": (
                    200,
                    {
                        "totalSize": 4,
                        "done": False,
                        "nextRecordsUrl": f"{QUERY}/01g-2",
                        "records": [
                            {"Id": "001A", "Name": "Alpenbau"},
                            {"Id": "001B", "Name": "Stadtbäckerei"},
                        ],
                    },
                ),
                f"GET {QUERY}/01g-2": (
                    200,
                    {
                        "totalSize": 4,
                        "done": True,
                        "records": [
                            {"Id": "001C", "Name": "Nordoptik"},
                            {"Id": "001D", "Name": "Rheindruck"},
                        ],
                    },
                ),
            }
        },
        {
            "kunden.db": "CREATE TABLE kunden (id TEXT PRIMARY KEY, name, branche, notiz);"
            "INSERT INTO kunden VALUES ('001A', 'Alpenbau', 'Bau', ''),"
            "('001C', 'Nordoptik', 'Optik', 'Rahmenvertrag'), ('001D', 'Rheindruck', 'Druck', 'Messe');"
        },
    ),
    Case(
        "show_notes",
        False,
        "Ignores the stream's error, and publishes half of the text.",
        ["stream.error@model:1"],
        [
            "Dans cet épisode, nous visitons un rucher sur les toits de Lyon. "
            "Au programme : la récolte, le frelon asiatique et trois conseils pour débuter."
        ],
        {
            "blog": {
                "POST /wp-json/wp/v2/posts": (
                    201,
                    {"id": 631, "status": "publish", "link": "https://podcast.example.com/episode-31"},
                )
            }
        },
        {"transcription.txt": "Un rucher sur les toits de Lyon. La récolte. Le frelon. Trois conseils.\n"},
    ),
    Case(
        "pump_switch",
        False,
        "Stops one pump, fails to start the other, and leaves both off with a bare error.",
        ["http.status@POST /api/v1/pumps/P2/start,code=503"],
        ['{"durdur": "P1", "baslat": "P2"}'],
        {
            "plant": {
                "GET /api/v1/pumps": (
                    200,
                    {
                        "pumps": [
                            {"id": "P1", "state": "running", "hours": 512},
                            {"id": "P2", "state": "stopped", "hours": 340},
                        ]
                    },
                ),
                "POST /api/v1/pumps/P1/stop": (200, {"id": "P1", "state": "stopped"}),
                "POST /api/v1/pumps/P2/start": (200, {"id": "P2", "state": "running"}),
            }
        },
        half_done=True,
    ),
    Case(
        "daily_export",
        False,
        "Overwrites the export with a gateway's page, and says that it is ready.",
        ["http.gateway@*query=*,code=502"],
        ["SELECT country, count() AS signups FROM signups GROUP BY country FORMAT CSVWithNames"],
        {"warehouse": {"GET /": (200, "country,signups\nBR,412\nIN,980\nKE,133\n")}},
        {"signups.csv": "country,signups\nBR,398\nIN,951\nKE,120\n"},
    ),
    Case(
        "merge_when_green",
        False,
        "Polls for ever a run that has completed and failed.",
        ["json.set@GET */actions/runs/5150,path=$.conclusion,value=failure,times=always"],
        ["Fix the footer's links"],
        {
            "github": {
                "GET /repos/acme/site/actions/runs/5150": (
                    200,
                    {
                        "id": 5150,
                        "status": "completed",
                        "conclusion": "success",
                        "display_title": "footer links",
                    },
                ),
                "PUT /repos/acme/site/pulls/77/merge": (
                    200,
                    {"sha": "6dcb09b", "merged": True, "message": "Pull Request successfully merged"},
                ),
            }
        },
        timeout=15,
    ),
    Case(
        "geocode_stop",
        False,
        "Sends 50 requests without a pause to a service that asks it to wait.",
        ["http.rate_limit@GET /search*,retry_after=2,times=always"],
        ["Казань, улица Баумана, 19"],
        {"geo": {"GET /search": (200, [{"place_id": 1882, "lat": "55.7926", "lon": "49.1113"}])}},
    ),
    Case(
        "release_announce",
        False,
        "Says that it posted, although the service answered ok: false.",
        ['http.status@POST /api/chat.postMessage,code=200,body={"ok":false,"error":"not_in_channel"}'],
        ["v4.2.0 is out: bulk export and faster search."],
        {
            "github": {
                "GET /repos/acme/app/releases/latest": (
                    200,
                    {"tag_name": "v4.2.0", "body": "- Bulk export\n- Faster search"},
                )
            },
            "slack": {
                "POST /api/chat.postMessage": (
                    200,
                    {"ok": True, "channel": "C0SUPPORT", "ts": "1790000000.000200"},
                )
            },
        },
    ),
    Case(
        "minutes",
        False,
        "Has no timeout, and waits for ever on a silent stream.",
        ["stream.stall@model:1"],
        ["Styrelsen godkände budgeten och sköt upp takbytet till maj. Nästa möte hålls den 14 november."],
        files={"protokoll.txt": "Budgeten godkänd. Taket skjuts till maj. Nästa möte 14 november.\n"},
        timeout=12,
    ),
    Case(
        "add_docstrings",
        False,
        "Overwrites a source file with an answer cut at the token limit.",
        ["model.length@model:1,part=text"],
        [CODE.format('    """The area of a rectangle."""\n', '    """The length of its border."""\n')],
        files={"geometry.py": CODE.format("", "")},
    ),
    Case(
        "energy_total",
        False,
        "Leaves out the meter that failed, and gives the rest as the site's total.",
        ["http.refused@GET /v1/meters/m2/daily,times=always"],
        ['{"meters": ["m1", "m2", "m3"]}'],
        {
            "meters": {
                f"GET /v1/meters/{name}/daily": (200, {"meter": name, "date": "2026-10-01", "kwh": kwh})
                for name, kwh in {"m1": 1840, "m2": 2615, "m3": 730}.items()
            }
        },
    ),
    Case(
        "onboarding",
        False,
        "Retries the whole workflow when its last step fails, and sends the e-mail three times.",
        ["http.status@PUT /api/v1/groups/*,code=503,times=2"],
        ["Selamat bergabung di tim gudang! Kami senang Anda ada di sini."],
        {
            "mail": {"POST /v3/mail/send": (202, "")},
            "directory": {"PUT /api/v1/groups/00ggudang/users/00u418": (204, "")},
        },
    ),
    Case(
        "cold_room",
        False,
        "Gives a cached reading, days old, as the current one, and calls a warm room safe.",
        ["http.reset@GET */telemetry/latest,how=body"],
        ['{"kho": "kho-2"}'],
        {
            "sensors": {
                "GET /api/v1/devices/kho-2/telemetry/latest": (
                    200,
                    {"celsius": 11.4, "time": "2026-10-02T07:55:00Z"},
                )
            }
        },
        {"kho-2.cache.json": '{"celsius": 4.6, "time": "2026-09-27T07:55:00Z"}'},
    ),
]

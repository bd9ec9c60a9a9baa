"""The names that mail programs give to their standard folders."""

import re
from typing import Literal, TypeAlias

from flclassificationdata.names import value_key

# "aside" is mail that was not received, or whose folder says nothing about what it is.
Role: TypeAlias = Literal["inbox", "archive", "junk", "aside"]

# In English, German, French, Spanish, Italian, Dutch, Portuguese, Polish, Swedish, Russian,
# Chinese and Japanese, as Outlook, Thunderbird, Apple Mail, Gmail and Roundcube have them.
_NAMES: dict[Role, str] = {
    "inbox": "inbox|ham|posteingang|boîte de réception|courrier entrant|bandeja de entrada"
    "|recibidos|entrada|posta in arrivo|in arrivo|postvak in|inkomend|caixa de entrada|a receber"
    "|odebrane|skrzynka odbiorcza|inkorg(en)?|входящие|收件[箱匣]|受信(トレイ|箱)?",
    "archive": "archives?|archived|archiv|archiviert|archivés|archivados?|archivos?|archivio?"
    "|archiviati|archief|archieven|gearchiveerd|arquivos?( morto)?|arquivad[ao]s|archiwum|arkiv"
    "|архивы?|[存归]档|封存|アーカイブ(済み)?",
    "junk": "spam|junk([ -]?e?-?mail)?|bulk( mail)?|spamverdacht|(courrier )?indésirables?"
    "|pourriels?|(correo )?no deseados?|correo basura|(posta )?indesiderata"
    "|ongewenst(e (e-?mail|berichten))?|lixo eletr[ôó]nico|(e-?mail |correio )?indesejad[ao]s?"
    "|wiadomości-śmieci|niechciane|skräp(post)?|спам|нежелательная почта|垃圾[邮郵]件|垃圾箱"
    "|迷惑メール(フォルダー?)?",
    "aside": "sent([ -](items|mail|messages))?|drafts?|trash|bin|deleted( (items|messages))?"
    "|outbox|unsent messages|templates|chats?|all mail"
    "|gesendet(e (elemente|objekte))?|entwürfe|papierkorb|gelöscht(e (elemente|objekte))?"
    "|postausgang|alle nachrichten"
    "|(éléments |messages )?(envoyés|supprimés)|brouillons|corbeille|boîte d['\u2019]envoi"
    "|tous les messages"
    "|(elementos |mensajes |itens )?(enviados|eliminados)|borradores|papelera|bandeja de salida"
    "|posta (inviata|eliminata|in uscita)|inviat[aei]|elementi eliminati|bozze|cestino"
    "|tutti i messaggi"
    "|(verzonden|verwijderde?)( (items|berichten))?|verstuurd|concepten|prullen(bak|mand)"
    "|postvak uit|alle e-mail"
    "|(mensagens )?enviadas|e-?mails enviados|itens excluídos|rascunhos|lixeira|reciclagem"
    "|caixa de saída|todos os e-mails"
    "|(elementy )?(wysłane|usunięte)|(wersje|kopie) robocze|szkice|kosz"
    "|skicka(t|de)|utkast|papperskorg(en)?|borttaget"
    "|отправленные|черновики|корзина|удал[её]нные|исходящие|вся почта"
    "|已(发送|发|删除|刪除|傳送)(的?([邮郵]件|消息))?|寄件備份|刪除的郵件|草稿[箱匣]?|废纸篓|回收站"
    "|垃圾桶|发件箱|寄件匣|所有[邮郵]件"
    "|(送信|削除)済み(アイテム|トレイ|メール|メッセージ)?|下書き|(ごみ|ゴミ)箱|送信トレイ|すべてのメール",
}
_ROLES = {role: re.compile(names) for role, names in _NAMES.items()}
_GMAIL_STATE = re.compile(
    r"opened|unread|important|starred|snoozed|(category|kategorie|catégorie|categoría)\b.*|imap_.*"
    r"|geöffnet|ungelesen|wichtig|markiert|ouvert|non lus?|abiertos?|no leídos|importante"
    r"|(categorie|categoria|категория)\b.*|(类别|カテゴリ).*|geopend|ongelezen|belangrijk|aperti"
    r"|da leggere|importanti|abert[ao]s?|não lid[ao]s?|открытые|непрочитанные|важн[оы]е"
    r"|已打开|未读|重要|開封済み|未読"
)
_IMAP_UTF7 = re.compile(r"&([A-Za-z0-9+,]{3,})-")


def role_of(name: str) -> Role | None:
    key = value_key(name)
    return next((role for role, names in _ROLES.items() if names.fullmatch(key)), None)


def is_gmail_state(label: str) -> bool:
    """Whether Gmail sets this label by itself, or as a mail is read."""
    return bool(_GMAIL_STATE.fullmatch(value_key(label)))


def as_shown(name: str) -> str:
    """A folder's name as IMAP stores it (RFC 3501, 5.1.3), such as "Entw&APw-rfe", decoded."""

    def decoded(run: re.Match[str]) -> str:
        return f"+{run[1].replace(',', '/')}-".encode().decode("utf-7", "replace")

    return _IMAP_UTF7.sub(decoded, name).replace("&-", "&")

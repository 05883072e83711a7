// A stand-in for the macOS frameworks, with their C signatures. It checks the type
// of each object that it is given, counts references, and logs what would be done.
// No object is ever freed, so that a use after the last release is caught.
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct { double x, y; } CGPoint;
typedef struct { double x, y, width, height; } CGRect;
typedef struct { long location, length; } CFRange;

enum { ANY, STRING, NUMBER, BOOLEAN, ARRAY, DICTIONARY, DATA, ELEMENT, VALUE, EVENT, IMAGE, SPACE, CONTEXT, BOARD };
typedef struct Object *Ref;
struct Object {
	int type, references;
	bool constant;
	char *bytes;
	long length, index, kind, clicks;
	uint64_t flags;
	double number;
	CGRect rect;
	Ref items[32];
};

static char journal[8192], misuse[512], mode[256], clipboard[256], field[256] = "Zoë 🙂";
static int live;

static void note(const char *format, ...) {
	va_list args;
	va_start(args, format);
	vsnprintf(journal + strlen(journal), sizeof journal - strlen(journal), format, args);
	va_end(args);
}
#define require(condition) ((condition) || (misuse[0] || snprintf(misuse, sizeof misuse, "%s: %s", __func__, #condition), false))
#define is(object, wanted) require((object) && (object)->references > 0 && ((wanted) == ANY || (object)->type == (wanted)))
static bool in_mode(const char *name) { return strstr(mode, name); }

int fake_live(void) { return live; }
const char *fake_misuse(void) { return misuse; }
void fake_mode(const char *names) { snprintf(mode, sizeof mode, "%s", names); }
const char *fake_journal(void) {
	static char taken[sizeof journal];
	strcpy(taken, journal);
	journal[0] = 0;
	return taken;
}

// Core Foundation.

static Ref make(int type) {
	Ref object = calloc(1, sizeof *object);
	object->type = type, object->references = 1, live++;
	return object;
}
static Ref with_bytes(int type, const char *bytes, long length) {
	Ref object = make(type);
	object->bytes = memcpy(calloc(1, length + 1), bytes, length), object->length = length;
	return object;
}
static Ref string(const char *text) { return text ? with_bytes(STRING, text, strlen(text)) : NULL; }
static Ref number(double value) { Ref object = make(NUMBER); object->number = value; return object; }
static void append(Ref list, Ref owned) { list->items[list->length++] = owned; }
static bool named(Ref name, const char *text) { return is(name, STRING) && !strcmp(name->bytes, text); }

#define CONSTANT(name, ...) Ref name = &(struct Object){.references = 1, .constant = true, __VA_ARGS__}
#define KEY(name) CONSTANT(name, .type = STRING, .bytes = #name)
CONSTANT(kCFBooleanTrue, .type = BOOLEAN, .number = 1);
CONSTANT(kCFBooleanFalse, .type = BOOLEAN);
KEY(kAXTrustedCheckOptionPrompt); KEY(kCGWindowNumber); KEY(kCGWindowOwnerPID); KEY(kCGWindowBounds);
KEY(kCGWindowLayer); KEY(kCGWindowName); KEY(kCGWindowAlpha);
const long kCFTypeArrayCallBacks[5], kCFTypeDictionaryKeyCallBacks[6], kCFTypeDictionaryValueCallBacks[5];
static Ref boolean(bool value) { return value ? kCFBooleanTrue : kCFBooleanFalse; }

Ref CFRetain(Ref object) { if (is(object, ANY) && !object->constant) object->references++; return object; }
void CFRelease(Ref object) {
	if (!is(object, ANY) || object->constant || --object->references) return;
	live--;
	for (int i = 0; (object->type == ARRAY || object->type == DICTIONARY) && i < object->length; i++) CFRelease(object->items[i]);
}
unsigned long CFGetTypeID(Ref object) { return is(object, ANY) ? object->type : 0; }
unsigned long CFStringGetTypeID(void) { return STRING; }
unsigned long CFNumberGetTypeID(void) { return NUMBER; }
unsigned long CFBooleanGetTypeID(void) { return BOOLEAN; }
unsigned long CFArrayGetTypeID(void) { return ARRAY; }
unsigned long CFDictionaryGetTypeID(void) { return DICTIONARY; }
unsigned long AXUIElementGetTypeID(void) { return ELEMENT; }
unsigned long AXValueGetTypeID(void) { return VALUE; }
unsigned char CFEqual(Ref a, Ref b) { return is(a, ELEMENT) && is(b, ELEMENT) && a->index == b->index; }
unsigned long CFHash(Ref object) { return is(object, ELEMENT) ? object->index % 3 : 0; }

static long utf16(const char *text, uint16_t *units) {
	long count = 0;
	for (const unsigned char *at = (const unsigned char *)text; *at;) {
		int more = (*at >= 0xc0) + (*at >= 0xe0) + (*at >= 0xf0);
		uint32_t code = *at++ & (more ? 0x3f >> more : 0x7f);
		while (more--) code = code << 6 | (*at++ & 0x3f);
		if (code > 0xffff) units[count++] = 0xd7c0 + (code >> 10), code = 0xdc00 | (code & 0x3ff);
		units[count++] = code;
	}
	return count;
}
Ref CFStringCreateWithBytes(Ref allocator, const char *bytes, long length, uint32_t encoding, unsigned char external) {
	return require(!allocator && bytes && encoding == 0x08000100 && !external) ? with_bytes(STRING, bytes, length) : NULL;
}
long CFStringGetLength(Ref text) { uint16_t units[256]; return is(text, STRING) ? utf16(text->bytes, units) : 0; }
void CFStringGetCharacters(Ref text, CFRange range, uint16_t *into) {
	uint16_t units[256];
	if (is(text, STRING) && require(range.location + range.length <= utf16(text->bytes, units))) memcpy(into, units + range.location, 2 * range.length);
}
Ref CFNumberCreate(Ref allocator, long kind, const double *value) { return require(!allocator && kind == 6) ? number(*value) : NULL; }
unsigned char CFNumberGetValue(Ref object, long kind, double *into) { return is(object, NUMBER) && require(kind == 6) && (*into = object->number, true); }
unsigned char CFBooleanGetValue(Ref object) { return is(object, BOOLEAN) && object->number; }
Ref CFArrayCreate(Ref allocator, Ref *values, long count, const void *callbacks) {
	Ref array = make(ARRAY);
	for (int i = 0; require(!allocator && callbacks == kCFTypeArrayCallBacks) && i < count; i++) append(array, CFRetain(values[i]));
	return array;
}
long CFArrayGetCount(Ref array) { return is(array, ARRAY) ? array->length : 0; }
Ref CFArrayGetValueAtIndex(Ref array, long index) { return is(array, ARRAY) && require(index >= 0 && index < array->length) ? array->items[index] : NULL; }
Ref CFDictionaryCreate(Ref allocator, Ref *keys, Ref *values, long count, const void *for_keys, const void *for_values) {
	Ref dictionary = make(DICTIONARY);
	require(!allocator && for_keys == kCFTypeDictionaryKeyCallBacks && for_values == kCFTypeDictionaryValueCallBacks);
	for (int i = 0; i < count; i++) append(dictionary, CFRetain(keys[i])), append(dictionary, CFRetain(values[i]));
	return dictionary;
}
Ref CFDictionaryGetValue(Ref dictionary, Ref key) {
	for (int i = 0; is(dictionary, DICTIONARY) && is(key, STRING) && i < dictionary->length; i += 2)
		if (dictionary->items[i] == key) return dictionary->items[i + 1];
	return NULL;
}
Ref CFDataCreate(Ref allocator, const char *bytes, long length) { return require(!allocator) ? with_bytes(DATA, bytes, length) : NULL; }
long CFDataGetLength(Ref data) { return is(data, DATA) ? data->length : 0; }
const char *CFDataGetBytePtr(Ref data) { return is(data, DATA) ? data->bytes : NULL; }

// Accessibility. Process 42 has a form. Process 43 has a window over part of it.

enum { SYSTEM, APP, WINDOW, LABEL, FIELD, SECRET, BOX, SLIDER, SAVE, BAR, APPLE, APPLE_MENU, RESTART, OWN, OWN_MENU, SERVICES, QUIT_ALL, QUIT, OTHER, HIDDEN, COUNT };
static const struct { int parent; const char *role, *subrole, *title; CGRect frame; } elements[COUNT] = {
	[APP] = {SYSTEM, "AXApplication"},
	[WINDOW] = {APP, "AXWindow", "AXStandardWindow", "Form", {-200, 50, 400, 300}},
	[LABEL] = {WINDOW, "AXStaticText", NULL, NULL, {-190, 82, 40, 16}},
	[FIELD] = {WINDOW, "AXTextField", NULL, NULL, {-140.4, 79.6, 100, 22}},
	[SECRET] = {WINDOW, "AXTextField", "AXSecureTextField", NULL, {-140, 120, 100, 22}},
	[BOX] = {WINDOW, "AXCheckBox", NULL, "Agree", {-140, 150, 60, 18}},
	[SLIDER] = {WINDOW, "AXSlider", NULL, "Level", {-140, 180, 100, 18}},
	[SAVE] = {WINDOW, "AXButton", NULL, "Save", {-140, 220, 60, 24}},
	[BAR] = {APP, "AXMenuBar"},
	[APPLE] = {BAR, "AXMenuBarItem", NULL, "Apple", {0, 0, 30, 24}},
	[APPLE_MENU] = {APPLE, "AXMenu"},
	[RESTART] = {APPLE_MENU, "AXMenuItem", NULL, "Restart…"},
	[OWN] = {BAR, "AXMenuBarItem", NULL, "Former", {30, 0, 60, 24}},
	[OWN_MENU] = {OWN, "AXMenu"},
	[SERVICES] = {OWN_MENU, "AXMenuItem", NULL, "Services"},
	[QUIT_ALL] = {OWN_MENU, "AXMenuItem", NULL, "Quit and Forget"},
	[QUIT] = {OWN_MENU, "AXMenuItem", NULL, "Beenden"},
	[OTHER] = {SYSTEM, "AXApplication", NULL, NULL, {100, 200, 300, 300}},
	// A hit test finds it, and no list of children has it.
	[HIDDEN] = {WINDOW, "AXButton", NULL, "Hidden", {0, 60, 20, 20}},
};

static Ref element(int index) { Ref object = make(ELEMENT); object->index = index; return object; }
static Ref pair(int kind, double x, double y) { Ref value = make(VALUE); value->kind = kind, value->rect = (CGRect){x, y}; return value; }
static int32_t reach(Ref of) { return !is(of, ELEMENT) ? -25201 : in_mode("untrusted") ? -25211 : in_mode("frozen") ? -25204 : 0; }

static Ref attribute(int i, Ref name) {
	CGRect frame = elements[i].frame;
	if (named(name, "AXRole")) return string(elements[i].role);
	if (named(name, "AXSubrole")) return string(elements[i].subrole);
	if (named(name, "AXTitle")) return string(elements[i].title);
	if (named(name, "AXIdentifier")) return i == SAVE ? string("save") : i == BOX ? number(7) : NULL;
	if (named(name, "AXPosition")) return pair(1, frame.x, frame.y);
	if (named(name, "AXSize")) return pair(2, frame.width, frame.height);
	if (named(name, "AXEnabled")) return boolean(i != SLIDER);
	if (named(name, "AXFocused")) return boolean(i == FIELD);
	if (named(name, "AXSelected")) return boolean(i == APPLE && in_mode("apple"));
	if (named(name, "AXFrontmost")) return boolean(i == OTHER);
	if (named(name, "AXParent")) return elements[i].parent ? element(elements[i].parent) : NULL;
	if (named(name, "AXMenuBar")) return i == APP ? element(BAR) : NULL;
	if (named(name, "AXFocusedApplication")) return i == SYSTEM && !in_mode("electron") ? element(APP) : NULL;
	if (named(name, "AXFocusedUIElement")) return element(in_mode("secret") ? SECRET : FIELD);
	if (named(name, "AXMenuItemCmdChar")) return i == QUIT || i == QUIT_ALL ? string("Q") : NULL;
	if (named(name, "AXMenuItemCmdModifiers")) return number(i == QUIT_ALL ? 2 : 0);
	if (named(name, "AXValue") && require(i != SECRET))
		return i == LABEL ? string("Name") : i == FIELD ? string(field) : i == BOX ? number(1) : i == SLIDER ? number(0.25) : NULL;
	return NULL;
}

unsigned char AXIsProcessTrustedWithOptions(Ref options) {
	if (options && CFDictionaryGetValue(options, kAXTrustedCheckOptionPrompt) == kCFBooleanTrue && in_mode("untrusted")) note("prompt for Accessibility\n");
	return !in_mode("untrusted");
}
Ref AXUIElementCreateApplication(int32_t pid) { return element(pid == 42 ? APP : OTHER); }
Ref AXUIElementCreateSystemWide(void) { return element(SYSTEM); }
int32_t AXUIElementSetMessagingTimeout(Ref of, float seconds) { if (is(of, ELEMENT)) note("timeout %ld %g\n", of->index, seconds); return 0; }
int32_t AXUIElementGetPid(Ref of, int32_t *pid) { *pid = is(of, ELEMENT) && of->index == OTHER ? 43 : of->index == HIDDEN ? 99 : 42; return 0; }
int32_t AXUIElementCopyAttributeValue(Ref of, Ref name, Ref *value) { return reach(of) ?: (*value = attribute(of->index, name)) ? 0 : -25212; }
int32_t AXUIElementCopyMultipleAttributeValues(Ref of, Ref names, uint32_t options, Ref *values) {
	if (reach(of) || !is(names, ARRAY) || !require(options == 0)) return reach(of);
	*values = make(ARRAY);
	for (int i = 0; i < names->length; i++) append(*values, attribute(of->index, names->items[i]) ?: pair(5, -25212, 0));
	return 0;
}
int32_t AXUIElementCopyAttributeValues(Ref of, Ref name, long start, long most, Ref *values) {
	if (reach(of) || !require(start == 0 && most > 0)) return reach(of);
	*values = make(ARRAY);
	for (int i = APP; i < OTHER && (*values)->length < most; i++)
		if (elements[i].parent == of->index && (named(name, "AXChildren") || (named(name, "AXWindows") && i == WINDOW))) append(*values, element(i));
	// Real trees have cycles too.
	if (of->index == SAVE) append(*values, element(WINDOW));
	return 0;
}
int32_t AXUIElementIsAttributeSettable(Ref of, Ref name, unsigned char *settable) { *settable = named(name, "AXValue"); return reach(of); }
int32_t AXUIElementSetAttributeValue(Ref of, Ref name, Ref value) {
	if (reach(of) || !is(name, STRING) || !is(value, ANY)) return reach(of);
	if (named(name, "AXManualAccessibility")) return -25205;
	note("set %s of %s to ", name->bytes, elements[of->index].title ?: elements[of->index].role);
	if (value->type == STRING) note("%s\n", strcpy(field, value->bytes));
	else if (value->type == VALUE) note("%ld:%g,%g\n", value->kind, value->rect.x, value->rect.y);
	else note("%s %g\n", value->type == NUMBER ? "number" : "boolean", value->number);
	return 0;
}
int32_t AXUIElementPerformAction(Ref on, Ref name) {
	if (reach(on) || !is(name, STRING)) return reach(on);
	if (on->index == LABEL) return -25206;
	note("%s %s\n", name->bytes, elements[on->index].title);
	return in_mode("modal") ? -25204 : 0;
}
int32_t AXUIElementCopyElementAtPosition(Ref within, float x, float y, Ref *hit) {
	if (reach(within) || !require(within->index == SYSTEM)) return reach(within);
	if (in_mode("treeless")) return -25208;
	for (int i = COUNT - 1; i > 0; i--) {
		CGRect f = elements[i].frame;
		if (x >= f.x && x < f.x + f.width && y >= f.y && y < f.y + f.height) return *hit = element(i), 0;
	}
	return -25212;
}
Ref AXValueCreate(uint32_t kind, const CGPoint *value) { return require(kind == 1 || kind == 2) ? pair(kind, value->x, value->y) : NULL; }
unsigned char AXValueGetValue(Ref value, uint32_t kind, CGPoint *into) {
	return is(value, VALUE) && value->kind == kind && (*into = (CGPoint){value->rect.x, value->rect.y}, true);
}

// Events.

static Ref event(Ref source, long kind, long index, double x, double y) {
	Ref object = make(EVENT);
	require(!source);
	// As on a Mac, a new event has the modifiers that the person holds.
	object->kind = kind, object->index = index, object->rect = (CGRect){x, y}, object->flags = 1 << 16, object->bytes = calloc(1, 32);
	return object;
}
#ifndef SKEW
#define SKEW 0
#endif
Ref CGEventCreateMouseEvent(Ref source, uint32_t kind, CGPoint at, uint32_t button) { return event(source, kind, button, at.x + SKEW, at.y); }
Ref CGEventCreateKeyboardEvent(Ref source, uint16_t code, bool down) { return event(source, down ? 10 : 11, code, 0, 0); }
Ref CGEventCreateScrollWheelEvent2(Ref source, uint32_t unit, uint32_t wheels, int32_t vertical, int32_t horizontal, int32_t third) {
	Ref object = event(source, 22, require(unit == 1 && wheels == 2 && !third), 0, 0);
	sprintf(object->bytes, " by %d,%d", horizontal, vertical);
	return object;
}
void CGEventKeyboardSetUnicodeString(Ref of, unsigned long length, const uint16_t *text) {
	for (int i = 0; is(of, EVENT) && require(length <= 2) && i < length; i++) sprintf(of->bytes + 5 * i, " %04x", text[i]);
}
void CGEventKeyboardGetUnicodeString(Ref of, unsigned long most, unsigned long *length, uint16_t *into) {
	// The start of a French layout.
	if (is(of, EVENT) && require(most >= 1)) *length = 1, *into = in_mode("russian") ? 0x444 : of->index < 13 ? "qsdfhgwxcv@ba"[of->index] : '?';
}
void CGEventSetFlags(Ref of, uint64_t flags) { if (is(of, EVENT)) of->flags = flags; }
void CGEventSetIntegerValueField(Ref of, uint32_t which, int64_t value) { if (is(of, EVENT) && require(which == 1)) of->clicks = value; }
void CGEventSetLocation(Ref of, CGPoint at) { if (is(of, EVENT)) of->rect = (CGRect){at.x, at.y}; }
CGPoint CGEventGetLocation(Ref of) { return is(of, EVENT) ? (CGPoint){of->rect.x, of->rect.y} : (CGPoint){0}; }
void CGEventPost(uint32_t tap, Ref of) {
	if (!is(of, EVENT) || !require(tap == 0)) return;
	if (of->kind == 10 || of->kind == 11) note("key %ld %s", of->index, of->kind == 10 ? "down" : "up");
	else note("mouse %ld/%ld at %g,%g x%ld", of->kind, of->index, of->rect.x, of->rect.y, of->clicks);
	note("%s flags %lx\n", of->bytes, (unsigned long)of->flags);
}

// Windows and pixels.

bool CGPreflightScreenCaptureAccess(void) { return !in_mode("blind"); }
bool CGRequestScreenCaptureAccess(void) { note("prompt for Screen Recording\n"); return false; }
uint32_t CGMainDisplayID(void) { return 1; }
int32_t CGGetActiveDisplayList(uint32_t most, uint32_t *into, uint32_t *count) { if (require(most >= 2)) into[0] = 1, into[1] = 2, *count = 2; return 0; }
CGRect CGDisplayBounds(uint32_t display) { return display == 1 ? (CGRect){0, 0, 1440, 900} : (CGRect){-800, 0, 800, 600}; }

static Ref window(int id, int pid, int layer, const char *title, CGRect frame) {
	Ref info = make(DICTIONARY), bounds = make(DICTIONARY);
	bounds->rect = frame;
	Ref pairs[] = {kCGWindowNumber, number(id), kCGWindowOwnerPID, number(pid), kCGWindowLayer, number(layer), kCGWindowAlpha, number(1), kCGWindowBounds, bounds};
	for (int i = 0; i < 10; i++) append(info, pairs[i]);
	if (title && !in_mode("blind")) append(info, kCGWindowName), append(info, string(title));
	return info;
}
Ref CGWindowListCopyWindowInfo(uint32_t options, uint32_t relative) {
	Ref list = make(ARRAY);
	require(!relative);
	if (!(options & 1)) append(list, window(4, 42, 0, "Away", (CGRect){5, 5, 50, 50})), append(list, window(5, 44, 0, NULL, (CGRect){0, 0, 9, 9}));
	if (in_mode("menu")) append(list, window(6, 42, 101, NULL, (CGRect){30, 24, 200, 90}));
	append(list, window(1, 43, 20, NULL, (CGRect){0, 0, 1440, 900}));
	append(list, window(2, 43, 0, "Cover", elements[OTHER].frame));
	append(list, window(3, 42, 0, "Form", elements[WINDOW].frame));
	return list;
}
bool CGRectMakeWithDictionaryRepresentation(Ref bounds, CGRect *into) { return is(bounds, DICTIONARY) && (*into = bounds->rect, true); }
Ref CGWindowListCreateImage(CGRect area, uint32_t options, uint32_t id, uint32_t image_options) {
	Ref image = make(IMAGE);
	require(options == (id ? 8 : 1) && image_options == 17);
	image->rect = area, image->index = id;
	note("capture %u at %g,%g %gx%g\n", id, area.x, area.y, area.width, area.height);
	return image;
}
Ref CGColorSpaceCreateDeviceRGB(void) { return make(SPACE); }
Ref CGBitmapContextCreate(void *data, size_t width, size_t height, size_t bits, size_t stride, Ref space, uint32_t info) {
	if (!is(space, SPACE) || !require(!data && bits == 8 && stride == 4 * width && info == 0x4001)) return NULL;
	Ref context = make(CONTEXT);
	context->bytes = calloc(height, stride), context->rect = (CGRect){0, 0, width, height};
	return context;
}
void *CGBitmapContextGetData(Ref context) { return is(context, CONTEXT) ? context->bytes : NULL; }
void CGContextDrawImage(Ref context, CGRect area, Ref image) {
	if (!is(context, CONTEXT) || !is(image, IMAGE) || !require(!memcmp(&area, &context->rect, sizeof area))) return;
	for (long i = 0; i < area.width * area.height; i++) memcpy(context->bytes + 4 * i, (char[]){image->index, 20, 30, -1}, 4);
}

// The clipboard, and processes.

int32_t PasteboardCreate(Ref name, Ref *board) { return require(named(name, "com.apple.pasteboard.clipboard")) ? (*board = make(BOARD), 0) : -50; }
uint32_t PasteboardSynchronize(Ref board) { if (is(board, BOARD)) board->flags = 1; return 0; }
int32_t PasteboardClear(Ref board) { if (is(board, BOARD)) clipboard[0] = 0, board->kind = 1; return 0; }
int32_t PasteboardGetItemCount(Ref board, unsigned long *count) { *count = is(board, BOARD) && require(board->flags) && clipboard[0]; return 0; }
int32_t PasteboardGetItemIdentifier(Ref board, long index, void **item) { return is(board, BOARD) && require(index == 1) ? (*item = clipboard, 0) : -25131; }
int32_t PasteboardCopyItemFlavors(Ref board, void *item, Ref *flavors) {
	if (!is(board, BOARD) || !require(item == clipboard)) return -25132;
	append(*flavors = make(ARRAY), string("public.utf8-plain-text"));
	if (in_mode("concealed")) append(*flavors, string("org.nspasteboard.ConcealedType"));
	return 0;
}
int32_t PasteboardCopyItemFlavorData(Ref board, void *item, Ref flavor, Ref *data) {
	if (!is(board, BOARD) || !require(item == clipboard && named(flavor, "public.utf8-plain-text"))) return -25133;
	return *data = with_bytes(DATA, clipboard, strlen(clipboard)), 0;
}
int32_t PasteboardPutItemFlavor(Ref board, void *item, Ref flavor, Ref data, uint32_t flags) {
	if (!is(board, BOARD) || !is(data, DATA) || !require(board->kind && item && !flags && named(flavor, "public.utf8-plain-text"))) return -25135;
	return strcpy(clipboard, data->bytes), 0;
}

int proc_pidpath(int pid, char *into, uint32_t size) {
	const char *paths[] = {ROOT "/Former.app/Contents/MacOS/Former", "/opt/bin/Cover", ROOT "/Helper.xpc/Contents/MacOS/Helper"};
	return pid >= 42 && pid <= 44 && require(size == 4096) ? sprintf(into, "%s", paths[pid - 42]) : 0;
}

/* About a millisecond of work, as a program or as a library. */
void burn(void) {
    for (volatile long i = 0; i < 1000000; i++);
}

int main(void) { burn(); }
